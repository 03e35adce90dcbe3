"""Run a Redis server until nobody holds a lock on a file, however its users end.

It is a script, and imports nothing of the package, so that it starts at once.
"""

import fcntl
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import IO

_POLL = 0.2


def keep(users: str, server_lock: int, to_delete: str, command: list[str]) -> None:
    with open(server_lock, "rb"):  # from here on only the server holds it
        server = subprocess.Popen(command, pass_fds=[server_lock])
    with open(users, "rb") as file:
        while not try_to_lock(file):
            with suppress(subprocess.TimeoutExpired):
                server.wait(_POLL)
                return
        server.terminate()
        server.wait()
    if to_delete:
        shutil.rmtree(to_delete, ignore_errors=True)


def try_to_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    keep(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4:])
