"""A proxy that refuses for a while, in the ways that real sites do."""

from __future__ import annotations

import http.client
import secrets
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Answer = tuple[int, list[tuple[str, str]], bytes]
WAYS = "401", "403", "404", "429", "500", "503", "page", "redirect", "hang up"
_UNWANTED = {"connection", "content-length", "transfer-encoding"}


def refusal(way: str, path: str) -> Answer:
    notice = (
        f"<html><title>One moment</title><h1>Unusual traffic</h1><p>We cannot show {path} just now."
        f"<p>Incident {secrets.token_hex(8)} at {time.strftime('%H:%M:%S')}<a href='/'>Home</a>"
    ).encode()
    if way == "redirect" and not path.startswith("/challenge"):
        return 302, [("Location", f"/challenge?from={secrets.token_hex(4)}")], b""
    return int(way) if way.isdigit() else 200, [("Content-Type", "text/html")], notice


class RefusingProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        """``port`` is that of the application, on loopback."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.root = port, f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.refuse("", 0, 0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def refuse(self, way: str, at_request: int, seconds: float) -> None:
        self.way, self._at, self._seconds = way, at_request, seconds
        self.requests, self._until = 0, 0.0

    def is_refusing(self) -> bool:
        with self._lock:
            self.requests += 1
            if self.requests == self._at:
                self._until = time.monotonic() + self._seconds
            return time.monotonic() < self._until

    def fetch(self, path: str) -> Answer:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            own = f"127.0.0.1:{self.port}", f"127.0.0.1:{self.server_port}"
            headers = [
                (k, v.replace(*own)) for k, v in reply.getheaders() if k.lower() not in _UNWANTED
            ]
            return reply.status, headers, reply.read().replace(*map(str.encode, own))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: RefusingProxy

    def do_GET(self) -> None:
        proxy = self.server
        if (is_refusing := proxy.is_refusing()) and proxy.way == "hang up":
            self.close_connection = True
            return
        status, headers, body = (
            refusal(proxy.way, self.path) if is_refusing else proxy.fetch(self.path)
        )
        self.send_response_only(status)
        for name, value in [*headers, ("Content-Length", str(len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()
