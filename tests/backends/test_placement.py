"""Which shard has a host, and which server has a shard."""

from collections import Counter

import pytest
from redis.crc import key_slot
from scrapy import Request

from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.model.placement import Placement, domains_above, site_of
from tests.backends.shard_driving import HOSTS, PREFIXES, SHARDS, key_of

pytestmark = pytest.mark.once


def test_hosts_and_keys_are_placed_as_in_stored_jobs():
    assert list(map(Placement(SHARDS).of_host, HOSTS)) == [0, 1, 2]
    assert PREFIXES == ["{test}:", "{test/909}:shard1:", "{test/5897}:shard2:"]
    assert key_of(Request("http://a/")) == -3371349287065238123


@pytest.mark.parametrize(
    ("host", "site", "above"),
    [
        ("WWW.Shop.test:8080", "shop.test", []),
        (".shop.test", "shop.test", []),
        ("cdn.www.shop.test", "shop.test", []),
        ("a.api.shop.test", "a.api.shop.test", ["api.shop.test", "shop.test"]),
        ("localhost.local", "localhost", []),  # a cookie jar's name for it
        ("10.1.2.3", "10.1.2.3", []),
        ("[::1]:80", "::1", []),
        ("[::1]", "::1", []),
        ("::1", "::1", []),
    ],
)
def test_a_host_and_its_cookies_have_one_site(host, site, above):
    assert (site_of(host), domains_above(host)) == (site, above)


@pytest.mark.parametrize(("shards", "servers"), [(2, 2), (8, 8), (12, 4), (256, 16)])
def test_servers_with_equal_ranges_get_equally_many_shards(shards, servers):
    slots = [key_slot(f"{prefix}job".encode()) for prefix in layout.prefixes("x:frontier", shards)]
    assert set(Counter(slot * servers // 16384 for slot in slots).values()) == {shards // servers}
