"""A Redis server on a Unix socket, which runs while any command uses its folder."""

from __future__ import annotations

import fcntl
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from scrapy_frontiers.cli.cores import redis_keeper
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.jobs.job_folders import REDIS_FOLDER, WORKERS_FOLDER
from scrapy_frontiers.jobs.privacy import make_private

if TYPE_CHECKING:
    from collections.abc import Iterator

_KEEPER = redis_keeper.__file__
_LONGEST_SOCKET = 100  # bytes of a path
_POLL = 0.01


class PrivateRedis:
    """Its users share a lock on the file ``users``, and the server has one on ``server``."""

    def __init__(self, folder: Path, socket: Path, users: IO[bytes], *, lasts: bool) -> None:
        self._folder, self._lasts = folder, lasts
        self.socket, self.users = str(socket), users
        self._client: Any = redis.Redis(unix_socket_path=self.socket, retry=Retry(NoBackoff(), 0))
        self._keeper: subprocess.Popen[bytes] | None = None

    def keep_running(self) -> None:
        """Start the server if it is not running, and wait until it has loaded its data."""
        has_launched = False
        while not self._answers():
            with (self._folder / "server").open("ab") as lock:
                if redis_keeper.try_to_lock(lock):
                    if has_launched:
                        raise FrontierError(f"redis-server has stopped: {self._last_words()}")
                    self._launch(lock)
                    has_launched = True
            time.sleep(_POLL)

    def compact(self) -> None:
        """The append-only file holds all that was ever written, deleted cookies too."""
        if self._lasts:
            self._wait_for_rewrite()
            self._client.bgrewriteaof()
            self._wait_for_rewrite()

    def close(self) -> None:
        """The last user stops the server, and deletes its folder if it holds no job."""
        with suppress(redis.RedisError):
            if redis_keeper.try_to_lock(self.users):
                is_empty = not self._client.dbsize()
                self._client.shutdown()
                with (self._folder / "server").open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if self._keeper is not None:
                    self._keeper.wait()
                for name in (REDIS_FOLDER, WORKERS_FOLDER) if is_empty else ():
                    shutil.rmtree(self._folder.with_name(name), ignore_errors=True)
        self._client.close()

    def _answers(self) -> bool:
        try:
            return bool(self._client.ping())
        except redis.ConnectionError:
            return False

    def _launch(self, lock: IO[bytes]) -> None:
        server = [_program(), "--port", "0", "--unixsocket", "socket", "--save", ""]
        server += ["--appendonly", "yes" if self._lasts else "no"]
        to_delete = "" if self._lasts else self._folder.parent
        with (self._folder / "log").open("wb") as log:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", _KEEPER, "users", str(lock.fileno()), to_delete, *server],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,  # Ctrl-C must not stop it before the workers
                umask=0o077,
            )

    def _last_words(self) -> str:
        return " ".join((self._folder / "log").read_text(errors="replace").splitlines()[-3:])

    def _wait_for_rewrite(self) -> None:
        names = "aof_rewrite_in_progress", "aof_rewrite_scheduled"
        while any(map(self._client.info("persistence").get, names)):
            time.sleep(_POLL)


@contextmanager
def private_redis(job_folder: Path | None) -> Iterator[PrivateRedis]:
    """Without a folder, its data is lost when it stops."""
    _program()
    with ExitStack() as stack:

        def temporary() -> Path:
            path = tempfile.mkdtemp(prefix="frontier-")
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            return Path(path)

        folder = short = (job_folder or temporary()).absolute() / REDIS_FOLDER
        folder.mkdir(0o700, parents=True, exist_ok=True)
        make_private(folder.parent)
        if len(bytes(folder / "socket")) > _LONGEST_SOCKET:
            (short := temporary() / "redis").symlink_to(folder)
        users = stack.enter_context((folder / "users").open("ab"))
        fcntl.flock(users, fcntl.LOCK_SH)
        server = PrivateRedis(folder, short / "socket", users, lasts=job_folder is not None)
        stack.callback(server.close)
        server.keep_running()
        yield server


def _program() -> str:
    if (path := shutil.which("redis-server")) is None:
        raise FrontierError(
            "Several workers need the program redis-server, which is not on the PATH. Install it, "
            "or name a running server with -s FRONTIER_STORE=redis -s REDIS_URL=..."
        )
    return str(Path(path).absolute())
