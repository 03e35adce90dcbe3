"""A real web server on loopback, whose pages a test defines and whose log it reads."""

import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Reply:
    body: bytes | str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    seconds: float = 0.0


@dataclass
class Hit:
    path: str
    method: str
    headers: dict
    body: bytes
    time: float
    #: 1 for the first request to this path, and so on.
    number: int

    @property
    def host(self):
        return self.headers["Host"].partition(":")[0]


def html(*links, text="", title=""):
    """A page. A link is a path, or a path and its anchor text."""
    pairs = [(link, "link") if isinstance(link, str) else link for link in links]
    entries = "".join(f'<li><a href="{href}">{anchor}</a></li>' for href, anchor in pairs)
    return f"<html><title>{title}</title><body><p>{text}</p><ul>{entries}</ul></body></html>"


def redirect(location, status=302, **headers):
    return Reply(status=status, headers={"Location": location, **headers})


def tagged(body):
    """A page with an ETag, which the server honours."""
    tag = f'"{zlib.crc32(body.encode())}"'
    replies = Reply(body, headers={"ETag": tag}), Reply(status=304)
    return lambda hit: replies[hit.headers.get("If-None-Match") == tag]


def in_turn(*replies):
    """Answer with each reply once, and with the last from then on."""
    return lambda hit: replies[min(hit.number, len(replies)) - 1]


def tree(size, fanout=5):
    return {
        f"/{n}": html(*(f"/{c}" for c in range(n * fanout + 1, min(n * fanout + fanout + 1, size))))
        for n in range(size)
    }


class Site(ThreadingHTTPServer):
    """``pages`` maps a path to text, a Reply, or a function from the Hit to either."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages = {}
        self.fallback = Reply(status=404)
        self.hits = []
        self.most_at_once = 0
        self._at_once = 0
        self._counts = {}
        self._lock = threading.Lock()
        self._gate = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="/", host="127.0.0.1"):
        return f"http://{host}:{self.server_port}{path}"

    @property
    def paths(self):
        return [hit.path for hit in self.hits]

    def serve(self, shop):
        """Answer with the pages of a ``DailyShop``."""
        self.fallback = lambda hit: shop.page(hit.path) or Reply(status=404)
        return shop

    def forget(self):
        self.hits, self._counts, self.most_at_once = [], {}, 0

    def held_back(self):
        """While this context lasts, no request is noted or answered."""
        return self._gate

    def answer(self, path, method, headers, body):
        with self._gate, self._lock:
            number = self._counts[path] = self._counts.get(path, 0) + 1
            hit = Hit(path, method, headers, body, time.time(), number)
            self.hits.append(hit)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        reply = self.pages.get(path, self.pages.get(path.partition("?")[0], self.fallback))
        reply = reply(hit) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        time.sleep(reply.seconds)
        with self._lock:
            self._at_once -= 1
        return reply

    def handle_error(self, request, client_address):
        """Crawls are killed in the middle of a request."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(unquote(self.path), self.command, self.headers, sent)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        headers = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            for each in value if isinstance(value, list) else [value]:
                self.send_header(name, each)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *args):
        pass
