"""A real Redis on a free loopback port, and a proxy that puts it further away."""

from __future__ import annotations

import asyncio
import multiprocessing
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from benchmarks.server import free_port, wait_for_port

if TYPE_CHECKING:
    from collections.abc import Iterator

_INSTALLED = Path(__file__).resolve().parent.parent / ".venv/servers"


def find_program(name: str) -> str | None:
    """The one that ``make servers`` has installed, or else the one on the path."""
    return shutil.which(name, path=_INSTALLED) or shutil.which(name)


class RedisServer:
    def __init__(
        self, folder: Path, *options: object, program: str = "redis-server", config: str = ""
    ) -> None:
        folder.mkdir(parents=True)
        # Kvrocks has no snapshots to turn off, and would keep its data in /tmp.
        is_kvrocks = program == "kvrocks"
        (folder / "redis.conf").write_text(config or ("" if is_kvrocks else 'save ""'))
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.settings = {"FRONTIER_STORE": "redis", "REDIS_URL": self.url}
        self.client = redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0))
        self._folder = folder
        self._command = [
            find_program(program) or program,
            *(["-c", "redis.conf", "--dir", folder] if is_kvrocks else ["redis.conf"]),
            *options,
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
        ]
        self.start()

    def start(self) -> None:
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(map(str, self._command), cwd=self._folder, stdout=log)
        wait_for_port(self.port)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 20):
            time.sleep(delay)  # the event loop's timers are too coarse
            writer.write(data)
    writer.close()


async def _proxy(listener: socket.socket, port: int, delay: float) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, questions = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_relay(reader, questions, delay), _relay(answers, writer, 0))

    await (await asyncio.start_server(serve, sock=listener, limit=1 << 20)).serve_forever()


def _run_proxy(listener: socket.socket, port: int, delay: float) -> None:
    asyncio.run(_proxy(listener, port, delay))


@contextmanager
def delayed(server: RedisServer, seconds: float) -> Iterator[str]:
    """Yields a URL through which each round trip takes so much longer."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.Process(target=_run_proxy, args=(listener, server.port, seconds))
        process.start()
        try:
            yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
