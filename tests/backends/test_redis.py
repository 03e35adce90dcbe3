"""Redis itself: its failures, its kinds of deployment, and what scrapy-redis left in it."""

import pickle
import subprocess
from contextlib import suppress

import pytest
from redis import RedisError
from scrapy import Request

from benchmarks.cluster import Cluster
from benchmarks.server import free_port
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.model.nodes import FINISHED, Node
from tests.crawling import wait_until
from tests.driving import Driver, open_redis
from tests.server import Reply, html, redirect, tree

THEIRS = {"DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter", "SCHEDULER_PERSIST": True}


def refusal(scrapy, order="AStar", **options):
    result = scrapy(order, check=False, LOG_LEVEL="DEBUG", **{"FRONTIER_STORE": "redis", **options})
    assert result.status == 1
    assert "hunter2" not in result.log
    return result.errors[0]


@pytest.mark.once
def test_mistakes_in_the_connection_get_clear_messages(scrapy, start_redis):
    port = start_redis("--requirepass", "right").port
    assert "Cannot reach Redis" in refusal(
        scrapy, REDIS_URL=f"redis://:hunter2@127.0.0.1:{free_port()}"
    )
    assert "refused the password" in refusal(scrapy, REDIS_URL=f"redis://:hunter2@127.0.0.1:{port}")
    assert "percent-encoded" in refusal(scrapy, REDIS_URL=f"redis://:hunter2/x@127.0.0.1:{port}")
    scrapy(
        "AStar",
        FRONTIER_STORE="redis",
        REDIS_HOST="127.0.0.1",
        REDIS_PORT=port,
        REDIS_PARAMS={"password": "right"},
        REDIS_DECODE_RESPONSES=True,
    )
    assert scrapy.site.paths == ["/"]


@pytest.mark.once
def test_a_policy_that_evicts_is_refused(scrapy, start_redis):
    redis = start_redis("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    assert "Set it to noeviction" in refusal(scrapy, **redis.settings)


def test_a_full_redis_stops_the_crawl_and_loses_nothing(scrapy, site, redis):
    def fill(hit):
        redis.client.config_set("maxmemory", 1 if hit.number == 1 else 0)
        return "text"

    site.pages = tree(100) | {"/30": fill}
    options = {"seeds": "/0", "FRONTIER_LEASE": 1, **redis.settings}
    first = scrapy("AStar", check=False, **options)
    assert first.status == 1
    assert "is full" in first.errors[0]
    redis.client.config_set("maxmemory", 0)
    assert {*first.paths, *scrapy("AStar", **options).paths} == set(site.pages)


def test_a_job_that_vanishes_is_not_taken_for_finished(scrapy, site, redis):
    site.pages = tree(100) | {"/30": lambda hit: str(redis.client.flushall())}
    result = scrapy("AStar", seeds="/0", check=False, **redis.settings)
    assert "The job is gone" in result.errors[0]
    assert result.stats["finish_reason"] == "frontier_error"


@pytest.mark.once
def test_a_worker_that_disagrees_is_told_so(scrapy, redis):
    scrapy("AStar", FRONTIER_TOPIC="owls", **redis.settings)
    assert "FRONTIER_TOPIC is {'owls'" in refusal(scrapy, FRONTIER_TOPIC="cats", **redis.settings)
    assert "SCHEDULER" in refusal(scrapy, "OPIC", FRONTIER_TOPIC="owls", **redis.settings)
    assert "Set SCHEDULER instead" in refusal(scrapy, "AStarPriorityQueue", **redis.settings)
    redis.client.hset("{links:frontier}:job", "format", 99)
    assert "has format 99" in refusal(scrapy, **redis.settings)


@pytest.mark.parametrize("queue", ["PriorityQueue", "FifoQueue"])
def test_a_scrapy_redis_crawl_is_taken_over(scrapy, site, redis, queue):
    site.pages = {
        path: body.replace("<ul>", "<ul><a href=/1>up</a>") for path, body in tree(200).items()
    }
    options = {"seeds": "/0", "SCHEDULER_QUEUE_CLASS": f"scrapy_redis.queue.{queue}", **THEIRS}
    theirs = {"SCHEDULER": "scrapy_redis.scheduler.Scheduler", "REDIS_URL": redis.url}
    scrapy(None, CLOSESPIDER_PAGECOUNT=40, **options, **theirs)
    keys = {key: redis.client.dump(key) for key in redis.client.scan_iter()}
    assert "Took over" in scrapy("AStar", FRONTIER_MAX_PAGES=30, **options, **redis.settings).log
    scrapy("AStar", **options, **redis.settings)
    assert sorted(site.paths) == sorted([*site.pages, "/0"])
    assert {key: redis.client.dump(key) for key in keys} == keys


def test_a_pickle_in_their_queue_runs_no_code(scrapy, redis):
    class Trap:
        def __reduce__(self):
            return open, (str(scrapy.folder / "opened"), "w")

    redis.client.rpush("links:requests", pickle.dumps(Trap()))
    assert "FRONTIER_REDIS_PICKLE" in refusal(scrapy, **redis.settings)
    assert not (scrapy.folder / "opened").exists()


def test_a_redis_spider_fetches_each_url_that_is_pushed(scrapy, site, redis):
    site.pages = {"/": html("/a"), "/a": "text"}
    options = {"SPIDER_MODULES": "tests.project.redis_spiders", **THEIRS, **redis.settings}
    for expected in (["/", "/a"], ["/"]):
        redis.client.lpush("listening:start_urls", site.url("/"))
        assert scrapy("AStar", "listening", **options).paths == expected


@pytest.mark.once
def test_valkey(scrapy, site, start_redis):
    site.pages = tree(60)
    valkey = start_redis(program="valkey-server")
    assert scrapy("AStar", seeds="/0", **valkey.settings).paths == sorted(site.pages)


@pytest.mark.once
def test_a_cluster_that_is_resharded_during_the_crawl(scrapy, site, tmp_path):
    site.pages = {path: Reply(body, seconds=0.01) for path, body in tree(400).items()}
    with Cluster(tmp_path / "cluster", 3) as cluster:
        slot, job = cluster.slot_of("links:frontier"), cluster.servers[0].settings
        worker = scrapy.start("AdaptiveAStar", seeds="/0", **job)
        others = [server for server in cluster.servers if server is not cluster.owner_of(slot)]
        for hits, target in zip((50, 200), others, strict=True):
            scrapy.until(worker, lambda hits=hits: len(site.hits) > hits)
            cluster.move_slot(slot, target, seconds_for_a_key=0.1)  # as for a large job
        result = scrapy.wait(worker)
        status = scrapy.frontier("status", "--json", **job)
    assert (result.errors, result.paths) == ([], sorted(site.pages))
    assert (status["done"], status["pending"]) == (400, 0)


@pytest.mark.once
def test_a_user_who_may_touch_only_the_jobs_keys(scrapy, site, redis):
    site.pages = tree(30)
    rights = "on", ">secret", "~{links:frontier}:*", "+@read", "+@write", "+@scripting", "+time"
    redis.client.execute_command("ACL", "SETUSER", "crawler", *rights)
    url = redis.url.replace("//", "//crawler:secret@") + "?decode_responses=true"
    options = {
        "FRONTIER_STORE": "redis",
        "REDIS_URL": url,
        "REDIS_PARAMS": {"decode_responses": True},
    }
    assert scrapy("AStar", seeds="/0", **options).paths == sorted(site.pages)
    assert "needs the job's keys" in refusal(scrapy, FRONTIER_REDIS_KEY="other", **options)


@pytest.mark.once
def test_sentinels_with_tls_and_a_user(scrapy, site, start_redis, tmp_path):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    names = "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"
    command = (
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        cert,
    )
    subprocess.run([*command, *names], check=True, capture_output=True)
    tls = "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert
    tls += "--tls-auth-clients", "no", "--tls-replication", "yes"
    master, sentinel = free_port(), free_port()
    start_redis(*tls, "--tls-port", master)
    config = f"sentinel monitor mymaster 127.0.0.1 {master} 1\n"
    config += "user default off\nuser watcher on >secret +@all &*"
    start_redis("--sentinel", *tls, "--tls-port", sentinel, config=config)
    scrapy(
        "AStar",
        FRONTIER_STORE="redis",
        REDIS_URL=f"rediss://127.0.0.1?ssl_ca_certs={cert}",
        FRONTIER_REDIS_SENTINELS=f"127.0.0.1:{sentinel}",
        FRONTIER_REDIS_SENTINEL_USERNAME="watcher",
        FRONTIER_REDIS_SENTINEL_PASSWORD="secret",
    )
    assert site.paths == ["/"]


def test_redirects_that_are_due_at_one_time(scrapy, site, anywhere):
    site.pages, site.fallback = (
        {"/": html("/a", "/b"), "/a": redirect("/c"), "/b": redirect("/d")},
        "text",
    )
    assert scrapy("AStar", "punctual", **anywhere).paths == ["/", "/c", "/d"]


def test_no_limit_on_concurrent_requests(scrapy, site, redis):
    site.pages = tree(60)
    if scrapy(None, seeds="/0", CONCURRENT_REQUESTS=0, CLOSESPIDER_TIMEOUT=2).paths == []:
        pytest.skip("this Scrapy sends nothing at 0")
    assert len(scrapy("AStar", seeds="/0", CONCURRENT_REQUESTS=0, **redis.settings).paths) == 60


@pytest.mark.once
def test_a_page_with_thousands_of_unfiltered_links(scrapy, site, redis):
    site.fallback = "text"
    scrapy("ChangeFilter", "fanning", FRONTIER_MAX_PAGES=2, **redis.settings)
    backend = open_redis(redis, "fanning:frontier")
    (home,) = [n for nodes in backend.nodes.scan(FINISHED) for n in nodes if n.parent is None]
    assert (
        len(History.unpack(home.history).all_unfiltered_links(home.key, backend.metadata)) == 7400
    )


@pytest.mark.once
def test_a_sentinel_failover(scrapy, site, start_redis):
    site.pages = {path: Reply(body, seconds=0.01) for path, body in tree(400).items()}
    master = start_redis("--repl-diskless-sync-delay", 0)
    replica = start_redis("--replicaof", "127.0.0.1", master.port)
    wait_until(lambda: replica.client.info()["master_link_status"] == "up")
    watch = f"sentinel monitor jobs 127.0.0.1 {master.port} 1\n"
    watch += "sentinel down-after-milliseconds jobs 1000"
    sentinel = start_redis("--sentinel", config=watch)

    def knows_the_replica():
        with suppress(RedisError):
            return sentinel.client.sentinel_slaves("jobs")

    wait_until(knows_the_replica)
    where = {
        "FRONTIER_REDIS_SENTINELS": f"127.0.0.1:{sentinel.port}",
        "FRONTIER_REDIS_MASTER": "jobs",
    }
    worker = scrapy.start("AStar", seeds="/0", FRONTIER_STORE="redis", **where)
    scrapy.until(worker, lambda: len(site.hits) > 100)
    replica.client.client_pause(300)  # so that it lacks the master's last writes
    scrapy.until(worker, lambda: len(site.hits) > 130)
    master.kill()
    result = scrapy.wait(worker)
    assert (result.errors, set(result.paths)) == ([], set(site.pages))
    assert "is back" in result.log


def test_a_link_whose_parent_redis_has_forgotten_still_runs(redis):
    driver, parent = Driver(open_redis(redis)), "http://a.example/parent"
    request = Request("http://a.example/", headers={"Referer": parent, "Accept": "text/html"})
    driver.nodes.add(Node(1, 1, request.url, "a.example", parent=2), request, parent)
    driver.commit()
    restored = driver.lease().request
    assert (restored.url, restored.headers) == (request.url, {b"Accept": [b"text/html"]})
    driver.backend.close()
