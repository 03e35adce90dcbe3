import os

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.redis_server import RedisServer, find_program
from tests.crawling import Scrapy
from tests.server import Site

# The tests start a thousand crawls, each of which would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Scrapy's cookie middleware would download the list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def site():
    with Site() as server:
        yield server
        server.shutdown()


@pytest.fixture
def scrapy(tmp_path, site):
    runner = Scrapy(tmp_path, site)
    yield runner
    runner.kill_all()


@pytest.fixture
def start_redis(tmp_path):
    """Starts real servers. Only Redis must be there, except with REQUIRE_SERVERS, as in CI."""
    servers = []

    def start(*options, program="redis-server", config=""):
        if find_program(program) is None:
            may_skip = program != "redis-server" and not os.environ.get("REQUIRE_SERVERS")
            give_up = pytest.skip if may_skip else pytest.fail
            give_up(f"{program} is not installed. `make servers` installs it, or says why not.")
        folder = tmp_path / f"redis{len(servers)}"
        servers.append(RedisServer(folder, *options, program=program, config=config))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def redis(start_redis):
    """Two variables let the whole suite try another server, or jobs with shards."""
    server = start_redis(program=os.environ.get("TEST_REDIS_SERVER", "redis-server"))
    if shards := os.environ.get("TEST_REDIS_SHARDS"):
        server.settings["FRONTIER_REDIS_SHARDS"] = shards
    return server


@pytest.fixture(params=["sqlite", "redis"])
def job(request):
    """The settings for a job on each durable backend."""
    if request.param == "sqlite":
        return {"JOBDIR": "job"}
    return request.getfixturevalue("redis").settings | {"FRONTIER_REDIS_KEY": "job"}


@pytest.fixture(params=["memory", "sqlite", "redis"])
def anywhere(request):
    """The settings for each backend."""
    if request.param == "redis":
        return request.getfixturevalue("redis").settings
    return {"JOBDIR": "job"} if request.param == "sqlite" else {}
