"""An S3 server (moto) and a web server, both on loopback, behind a layer that injects faults."""

import contextlib
import logging
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest

from feedline.io import pieces

KEY, SECRET, TOKEN = "AKIADUMMYDUMMYDUMMY1", "dummy/Secret+Value1234567890", "dummySessionToken123"
CHUNK = 1 << 15


class Server:
    """`fault(request)` may return an HTTP status to fail with, "cut", or "whole" to ignore the range."""

    def __init__(self, application):
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._application, self.requests, self.fault = application, [], lambda request: None
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def downloads(self):
        """The (path, bytes sent) of each request for a file's content."""
        return [(r.path, r.sent) for r in self.requests if r.method == "GET" and "list-type" not in r.args]

    def _answer(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        request.sent = 0
        self.requests.append(request)
        fault = self.fault(request)
        if isinstance(fault, int):
            code = "AccessDenied" if fault == 403 else "InternalError"
            # Real servers quote the key too.
            echo = request.headers.get("Authorization", "")
            body = f"<Error><Code>{code}</Code><Message>{echo}</Message></Error>"
            return Response(body, fault)(environ, start_response)
        if fault == "whole":
            environ.pop("HTTP_RANGE", None)
        response = Response.from_app(self._application, environ, buffered=True)
        body = response.get_data()
        request.sent = len(body)
        start_response(response.status, response.headers.to_wsgi_list())
        return [body[: len(body) // 2] if fault == "cut" else body]


class Store:
    """Files put in `folder` appear at `url` after `publish()`."""

    def __init__(self, server, url, folder, options, upload):
        self.server, self.url, self.folder, self.options, self._upload = server, url, folder, options, upload
        folder.mkdir()

    def publish(self):
        for file in self.folder.rglob("*"):
            if file.is_file():
                self._upload(file.relative_to(self.folder).as_posix(), file.read_bytes())
        self.server.requests.clear()


@pytest.fixture
def small_chunks(monkeypatch):
    """Small files then span many chunks, and retries take no time."""
    for module in ("ranges", "copies"):
        monkeypatch.setattr(f"feedline.io.{module}.CHUNK_BYTES", CHUNK)
    monkeypatch.setattr("feedline.io.address.RETRY_WAITS", (0.001,) * 6)
    yield
    # Fetches that were started ahead must not run on into the next test.
    deadline = time.monotonic() + 30
    while pieces._shelf.waiting_bytes:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.server")
    with contextlib.closing(Server(moto.create_backend_app("s3"))) as server:
        yield server


@pytest.fixture
def s3(s3_server, small_chunks, tmp_path, monkeypatch):
    import requests

    # Nothing may fall back on a default endpoint, the machine's own keys or a metadata service.
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": s3_server.url,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    bucket, s3_server.fault = uuid.uuid4().hex, lambda request: None

    def upload(name, content):
        headers = {"Content-Type": "application/octet-stream", "x-amz-acl": "public-read-write"}
        requests.put(f"{s3_server.url}/{bucket}/{quote(name)}", content, headers=headers).raise_for_status()

    requests.put(f"{s3_server.url}/{bucket}").raise_for_status()
    s3_server.requests.clear()
    options = {"endpoint_url": s3_server.url, "key": KEY, "secret": SECRET, "token": TOKEN}
    return Store(s3_server, f"s3://{bucket}", tmp_path / "bucket", options, upload)


@pytest.fixture
def web(small_chunks, tmp_path):
    pytest.importorskip("aiohttp")
    werkzeug = pytest.importorskip("werkzeug")
    folder = tmp_path / "site"

    @werkzeug.Request.application
    def site(request):
        path = Path(folder, request.path.removeprefix("/data").lstrip("/"))
        if path.is_dir():
            names = [quote(child.name) + "/" * child.is_dir() for child in path.iterdir()]
            return werkzeug.Response(
                "".join(f'<a href="{name}">x</a>' for name in names), mimetype="text/html"
            )
        return (
            werkzeug.utils.send_file(path, request.environ)
            if path.exists()
            else werkzeug.Response(status=404)
        )

    with contextlib.closing(Server(site)) as server:
        yield Store(server, f"{server.url}/data", folder, {}, lambda name, content: None)


@pytest.fixture(params=["s3", "web"])
def store(request):
    return request.getfixturevalue(request.param)
