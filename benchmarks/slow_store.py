"""Serves a folder's files on loopback as S3 objects, each answer 20 ms late.

It knows only HEAD and ranged GET, and checks no signature: a full server would take its share of the cores
from the loader being timed, which a real, distant one does not.
"""

import contextlib
import http.server
import os
import re
import subprocess
import sys
import time
from pathlib import Path

LATENCY = 0.020


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        time.sleep(LATENCY)
        path = Path(sys.argv[1], self.path.partition("?")[0].lstrip("/"))
        if ".." in path.parts or not path.is_file():
            return self.send_error(404)
        status = path.stat()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, stop = (
            (int(wanted[1]), min(int(wanted[2]) + 1, status.st_size)) if wanted else (0, status.st_size)
        )
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(stop - start))
        self.send_header("ETag", f'"{status.st_mtime_ns:x}"')
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{status.st_size}")
        self.end_headers()
        if self.command == "GET":
            with path.open("rb") as file:
                self.connection.sendfile(file, start, stop - start)
        return None

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(root):
    """Yield the `storage_options` under which each folder in `root` is a bucket."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with subprocess.Popen([sys.executable, "-m", __name__, root], stdout=subprocess.PIPE) as server:
        try:
            endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
            yield {"endpoint_url": endpoint, "key": "dummy-key", "secret": "dummy-secret"}
        finally:
            server.terminate()


if __name__ == "__main__":
    http.server.ThreadingHTTPServer.request_queue_size = 128
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as listening:
        print(listening.server_port, flush=True)
        listening.serve_forever()
