"""A folder as a zip, a tar, on a web server and in a bucket. The servers are real, on loopback."""

import io
import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, with ranges. `server.faults` maps a part of a path to what goes wrong."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send_head(self):
        self.server.requests.append((self.path, self.headers))
        fault = next((what for part, what in self.server.faults.items() if part in self.path), None)
        fault = fault(self) if callable(fault) else fault
        path = Path(self.translate_path(self.path))
        if isinstance(fault, int):
            return self.send_error(fault)
        if not path.is_file():
            return super().send_head()
        data = whole = path.read_bytes()
        span = fault != "no ranges" and re.fullmatch(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""
        )
        self.send_response(206 if span else 200)
        if span:
            data = whole[int(span[1]) : int(span[2]) + 1]
            self.send_header(
                "Content-Range", f"bytes {span[1]}-{int(span[1]) + len(data) - 1}/{len(whole)}"
            )
        if fault != "no ETag":
            self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
        if fault != "no length":
            self.send_header("Content-Length", str(2**40 if fault == "huge" else len(data)))
        self.close_connection = fault in ("dropped", "huge", "no length")
        self.end_headers()
        return io.BytesIO(data[: len(data) // 2] if fault == "dropped" else data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass  # a client may hang up


@contextmanager
def web_server(folder):
    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.faults, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def s3_server(monkeypatch):
    """Starts moto's, and yields an s3fs on it. The variables keep AWS's libraries to loopback."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "test-key",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    try:
        yield s3fs.S3FileSystem(skip_instance_cache=True)
    finally:
        server.stop()


def packed(folder, kind, target):
    """Returns a "zip" or "tar" of a folder's content."""
    return shutil.make_archive(str(target), kind, folder)
