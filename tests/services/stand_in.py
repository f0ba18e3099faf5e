"""The base of local servers that play a hosted service's documented API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: object


class Reply(NamedTuple):
    body: object  # text, or data to send as JSON
    status: int = 200
    headers: tuple = ()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        address, text = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(text) if text and "json" in self.headers.get("Content-Type", "") else text
        with self.server.lock:
            reply = self.server.answer(
                Request(self.command, address.path, dict(parse_qsl(address.query)), self.headers, body)
            )
        if reply is None:
            return
        is_text = isinstance(reply.body, str)
        self.send_response(reply.status)
        for header in (("Content-Type", "text/plain" if is_text else "application/json"), *reply.headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write((reply.body if is_text else json.dumps(reply.body)).encode())

    do_GET = do_PATCH = do_POST

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.Lock()
        self.reset()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        """Forget what earlier tests did."""
        raise NotImplementedError

    def answer(self, request):
        """A `Reply`, or None to hang up without one."""
        raise NotImplementedError
