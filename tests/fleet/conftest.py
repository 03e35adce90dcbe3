import os

import pytest

from benchmarks.many_hosts import ON_LOOPBACK


@pytest.fixture
def any_host():
    """The settings under which every host's name leads to loopback."""
    if os.environ.get("TEST_REACTOR") == "none":
        pytest.skip("without a reactor, Scrapy uses no resolver of ours")
    return ON_LOOPBACK | {"FRONTIER_LEASE": 2}
