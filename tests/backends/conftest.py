import pytest

from scrapy_frontiers.backends.memory.backend import MemoryBackend
from tests.driving import open_redis, open_sqlite


@pytest.fixture(params=["memory", "sqlite", "redis", "kvrocks"])
def open_backend(request, tmp_path):
    """Opens the backend of a job by its name: again, if that lasts."""
    opened = []
    if request.param == "kvrocks":
        kvrocks = request.getfixturevalue("start_redis")(program="kvrocks")

    def open_one(name="job"):
        if request.param == "redis":
            opened.append(open_redis(request.getfixturevalue("redis"), name))
        elif request.param == "kvrocks":
            opened.append(open_redis(kvrocks, name))
        elif request.param == "sqlite":
            opened.append(open_sqlite(tmp_path / name))
        else:
            opened.append(MemoryBackend(keeps_requests=True))
        return opened[-1]

    yield open_one
    for backend in opened:
        backend.close()
