"""Serve a site on loopback from a process of its own, fast enough to cost a crawl nothing."""

from __future__ import annotations

import asyncio
import mimetypes
import multiprocessing
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)")
#: From a request's target, with any posted body after a "#", to the status, the type and the body.
Answer = Callable[[str], tuple[int, str, bytes]]


def from_folder(folder: Path, target: str) -> tuple[int, str, bytes]:
    path = folder / unquote(target.partition("?")[0]).lstrip("/")
    if ".." in path.parts or not path.is_file():
        return 404, "text/html", b""
    body = path.read_bytes()
    is_html = body[:15].lower() == b"<!doctype html>"
    kind = "text/html" if is_html else mimetypes.guess_type(path)[0] or "text/plain"
    return 200, f"{kind}; charset=utf-8", body


class _Connection(asyncio.Protocol):
    def __init__(self, answer: Answer, latency: float) -> None:
        self._answer = answer
        self._latency = latency
        self._received = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        while b"\r\n\r\n" in self._received:
            head, _, rest = self._received.partition(b"\r\n\r\n")
            length = int(found[1]) if (found := _LENGTH.search(head)) else 0
            if len(rest) < length:
                return
            target, self._received = head.split(b" ", 2)[1], rest[length:]
            status, kind, body = self._answer(
                (target + b"#" * bool(length) + rest[:length]).decode()
            )
            headers = f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
            reply = f"HTTP/1.1 {status} -\r\n{headers}\r\n".encode() + body
            if self._latency:
                asyncio.get_running_loop().call_later(self._latency, self._transport.write, reply)
            else:
                self._transport.write(reply)


def _run(listener: socket.socket, answer: Answer, latency: float) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(lambda: _Connection(answer, latency), sock=listener))
    loop.run_forever()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port: int) -> None:
    for _ in range(1000):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def serving(site: Path | Answer, latency: float = 0.0, port: int = 0) -> Iterator[str]:
    """Yields the URL of the site's root, without the last slash."""
    answer = partial(from_folder, site) if isinstance(site, Path) else site
    with socket.create_server(("127.0.0.1", port), backlog=256) as listener:
        process = multiprocessing.Process(
            target=_run, args=(listener, answer, latency), daemon=True
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()  # the port may be wanted again
