"""An HTTP server on loopback that misbehaves on request, and small files for it to serve."""

import contextlib
import dataclasses
import gzip
import http.server
import io
import struct
import tarfile
import threading
import time

import numpy as np

from feedline import catalog


class _Handler(http.server.BaseHTTPRequestHandler):
    """Serves `/<behaviour>/<name>`."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.agents.add(self.headers["User-Agent"])
        _, behaviour, name = self.path.split("/", 2)
        content = self.server.files.get(name)
        if behaviour == "moved":
            return self._answer(302, b"", Location=f"/good/{name}")
        if behaviour == "page":
            return self._answer(200, b"<!DOCTYPE html><html>Sign in to the network</html>")
        if content is None or behaviour == "gone":
            return self._answer(404, b"")
        if behaviour == "slow":
            time.sleep(0.5)
        if behaviour.startswith("crawl"):
            return self._crawl(content, float(behaviour.removeprefix("crawl")))
        if behaviour == "wrong":
            content = content[:-1] + bytes([content[-1] ^ 1])
        return self._answer(200, content, cut=behaviour == "cut")

    def _crawl(self, content, pause):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(OSError):
            for start in range(0, len(content), 4096):
                self.wfile.write(content[start : start + 4096])
                time.sleep(pause)

    def _answer(self, status, content, cut=False, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    """A server with `files` to fill, the `requests` it has had, and `url(behaviour)`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.agents = {}, [], set()
        server.url = lambda behaviour="good": f"http://127.0.0.1:{server.server_port}/{behaviour}"
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def with_downloads(name, change):
    """The entry, with `change` applied to each of its downloads."""
    entry = catalog.entry(name)

    def changed(parts):
        return {
            part: tuple(
                dataclasses.replace(form, downloads=tuple(map(change, form.downloads))) for form in forms
            )
            for part, forms in parts.items()
        }

    return dataclasses.replace(entry, splits=changed(entry.splits), extras=changed(entry.extras))


def unchecked(name):
    """The entry without its checksums or addresses, so that it takes made-up files from a mirror."""
    return with_downloads(name, lambda download: catalog.Download(download.name, ()))


def idx_bytes(array, packed=True):
    array = np.asarray(array, np.uint8)
    content = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()
    return gzip.compress(content, mtime=0) if packed else content


def tarred(members, compression=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def stand_in(monkeypatch):
    """For a fixture: a loopback server that stands in for every public address, so that no test can reach one."""
    with serving() as running:
        monkeypatch.setenv("FEEDLINE_MIRROR", running.url("gone"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
