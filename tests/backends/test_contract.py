"""The contract that every backend keeps, with leases from its own dispatcher."""

import random
import time
from collections import Counter

import pytest
from scrapy import Request

from scrapy_frontiers.frontier.logs import Mark
from scrapy_frontiers.model.nodes import OPEN, Node, PageRecord, State
from scrapy_frontiers.model.visits import Visit
from tests.driving import Driver

pytestmark = pytest.mark.once
durable = pytest.mark.parametrize("open_backend", ["sqlite", "redis", "kvrocks"], indirect=True)


@pytest.fixture
def job(open_backend):
    return Driver(open_backend())


def add(job, key, host="a", callback=None, **fields):
    url = f"http://{host}/{key}"
    node = Node(key, key, url, host, **fields)
    job.nodes.add(node, Request(url, callback))
    job.commit()
    return node


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree_with_a_sorted_list(job, seed):
    dice, nodes = random.Random(seed), job.nodes
    pending, done = {}, set()
    for key in range(600):
        job.commit()
        host, action = dice.choice("abc"), dice.random()
        queue = sorted((-p, -score, k) for k, (_, p, score) in pending.items())
        if action < 0.5 or not queue:
            priority, score = dice.choice([0, 0, 0, 1, -1]), dice.choice([0, 1, dice.random()])
            pending[key] = host, priority, score
            add(job, key, host, priority=priority, score=score)
        elif action < 0.7:
            chosen, score = dice.choice(queue)[2], dice.choice([0, dice.random(), float("inf")])
            pending[chosen] = *pending[chosen][:2], score
            nodes.update([nodes.find(chosen)], [score])
        elif action < 0.75:
            del pending[chosen := dice.choice(queue)[2]]
            nodes.remove(nodes.find(chosen))
        else:
            of_host = [k for *_, k in queue if pending[k][0] == host]
            assert [node.key for node in nodes.best(host, 3)] == of_host[:3]
            visit, best = job.lease(), queue[0][2]
            assert (visit.node.key, visit.request.url) == (
                best,
                f"http://{pending[best][0]}/{best}",
            )
            job.dispatcher.acknowledge(visit.node, State.DONE)
            done.add(best)
            del pending[best]
    job.commit()
    assert +nodes.counts == {State.PENDING: len(pending), State.DONE: len(done)}
    assert nodes.queue_sizes() == Counter(host for host, *_ in pending.values())
    assert {node.key for batch in nodes.scan(OPEN) for node in batch} == set(pending)
    assert {key for key, node in nodes.get(range(600)).items() if node.state is State.DONE} == done


def test_a_node_keeps_its_fields(job):
    fields = {"flags": 3, "depth": 7, "parent": -(2**63), "features": b"\0\1", "history": b"\2"}
    fields["values"] = (0.1, -2.0, 3.0, float("inf"), 2.0**40)
    add(job, 2**63 - 1, **fields)
    (node,) = job.nodes.get([2**63 - 1, 5]).values()
    assert {name: getattr(node, name) for name in fields} == fields
    assert job.nodes.request(node).url == node.url


def test_a_delayed_request_goes_when_it_is_due(job):
    add(job, 1, state=State.DELAYED, due=time.time() + 1000)
    add(job, 2, state=State.DELAYED, due=time.time() - 1)
    assert (job.lease().node.key, job.lease()) == (2, None)
    assert (len(job.dispatcher), job.dispatcher.count_waiting(9)) == (1, 0)
    assert job.dispatcher.has_work(time.time())


def test_retries_go_first_even_when_they_are_due_at_one_time(job):
    add(job, 1, priority=9)
    for key in (2, 3):
        node = add(job, key, state=State.LEASED)
        job.dispatcher.retry(Visit(node, Request(node.url)), due=1.0)
    assert [job.lease().node.key for _ in range(3)] == [2, 3, 1]


def test_a_dropped_request_can_be_queued_later(job):
    add(job, 1, state=State.DROPPED)
    assert job.lease() is None
    job.frontier.skipped.release(job.nodes.find(1))
    job.commit()
    assert job.lease().request.url == "http://a/1"


def test_a_later_visit_replaces_a_pages_links(job):
    graph = job.backend.graph
    for key, links in [(1, b"old"), (2, b""), (1, b"new")]:
        graph.add(PageRecord(key, key, None, links))
    job.commit()
    assert (graph.get(1).links, graph.get(3)) == (b"new", None)
    assert [(p.key, p.links) for batch in graph.scan() for p in batch] == [(2, b""), (1, b"new")]
    assert [p.key for batch in graph.scan(last=1) for p in batch] == [1]
    assert not any(graph.scan(last=0))


def test_a_page_can_be_taken_out_of_the_graph(job):
    graph = job.backend.graph
    for key in (1, 2):
        graph.add(PageRecord(key, key, None, b""))
    job.commit()
    for key in (1, 3):
        graph.remove(key)
    job.commit()
    assert graph.get(1) is None
    assert [page.key for batch in graph.scan() for page in batch] == [2]


def test_metadata(job):
    metadata = job.backend.metadata
    assert metadata.get("name") is None
    metadata.set("name", b"value")
    assert metadata.get("name") == b"value"
    for change in (2, 3, -1):
        metadata.increment("group", "name", change)
        job.commit()
    assert [metadata.set_default(name, b"2") for name in ("name", "new")] == [b"value", b"2"]
    assert metadata.counters("group") == {"name": 4}


def test_finished_nodes_wait_until_they_are_queued_again(job):
    for key, due in [(1, 30.0), (2, 10.0), (3, None), (4, 20.0)]:
        add(job, key)
        node = job.lease().node
        node.due, node.history = due, b"seen"
        job.dispatcher.acknowledge(node, State.FAILED if key == 4 else State.DONE)
    add(job, 5)
    assert [node.key for node in job.nodes.next_revisits(9)] == [2, 4, 1]
    job.nodes.move(job.nodes.next_revisits(1)[0], State.PENDING, 0.0)
    job.commit()
    assert [node.key for node in job.nodes.next_revisits(9)] == [4, 1]
    leases = [(visit.node.history, visit.request.url) for visit in (job.lease(), job.lease())]
    assert leases == [(b"", "http://a/5"), (b"seen", "http://a/2")]


@durable
def test_reopening_gives_the_last_commit_with_leases_returned(job, open_backend):
    for key in (1, 2, 3):
        add(job, key)
    add(job, 4, callback=lambda response: None, score=-1.0)
    job.dispatcher.acknowledge(job.lease().node, State.DONE)
    leased = job.lease().node
    job.commit()
    job.dispatcher.acknowledge(leased, State.DONE)
    job.nodes.add(Node(5, 5, "http://a/5", "a"), Request("http://a/5"))
    job.backend.close()

    backend = open_backend()
    states = {key: node.state for key, node in backend.nodes.get(range(6)).items()}
    assert states == {1: State.DONE, 2: State.PENDING, 3: State.PENDING, 4: State.DROPPED}
    assert backend.nodes.queue_sizes() == {"a": 2}


@pytest.mark.parametrize("seed", range(3))
def test_logs_agree_with_lists(job, seed):
    dice, logs, lists = random.Random(seed), job.backend.logs, {"a": [], "b": []}
    for step in range(300):
        names = dice.choice([["a"], ["b"], ["a", "b"]])
        if dice.random() < 0.8:
            logs.append(names, data := b"%d" % (step % 7))
            for name in names:
                lists[name].append(data)
        else:
            kept, name = dice.randrange(9), names[0]
            logs.trim(name, logs.last(name, skip=kept))
            lists[name] = lists[name][-kept:] if kept else []
        job.commit()
        assert {name: [entry.data for entry in logs.scan(name)] for name in lists} == lists


def test_a_mark_keeps_out_the_same_entry_of_another_owner(job):
    logs = job.backend.logs
    for owner in ("first", "first", "second"):
        logs.append(["a"], owner.encode(), Mark("m", owner, is_kept=True))
    job.commit()
    logs.forget_marks()
    job.commit()
    logs.append(["a"], b"third", Mark("m", "third", is_kept=False))
    job.commit()
    assert [entry.data for entry in logs.scan("a")] == [b"first", b"first", b"third"]
    assert not logs.has_marks()
