"""Any order of admissions, leases, failures and crashes, against a model of two dicts."""

from collections import Counter
from functools import partial
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from scrapy import Request

from scrapy_frontiers.model.nodes import FINISHED, State
from scrapy_frontiers.model.visits import Filtering
from scrapy_frontiers.strategies.base import Strategy
from tests.driving import Driver

KEYS = st.integers(0, 11)


class Level(Strategy):
    def offers(self, page):
        return [0.0] * len(page.links)


def request(key):
    return Request(f"http://host{key % 3}/{key}", priority=key % 2)


class Machine(RuleBasedStateMachine):
    def __init__(self, reopen):
        super().__init__()
        self.reopen = reopen
        self.job = Driver(reopen(), Level)
        #: In order of admission. A leased node is pending here, as it is after a crash.
        self.states, self.committed = {}, {}
        self.roots, self.flying = set(), []

    @rule(key=KEYS)
    def admit(self, key):
        self.job.frontier.admission.add_root(request(key), key, Filtering.BY_STORE, is_seed=False)
        if key not in self.states:
            self.states[key] = State.PENDING
            self.roots.add(key)

    @rule()
    def lease(self):
        self.commit()  # a shared queue shows only what is committed
        leased = {visit.node.key for visit in self.flying}
        queue = [
            k for k, state in self.states.items() if state is State.PENDING and k not in leased
        ]
        best = max(queue, key=lambda key: (key % 2, key in self.roots), default=None)
        visit = self.job.lease()
        assert (visit and visit.node.key) == best
        self.flying += [visit] if visit else []

    @precondition(lambda self: self.flying)
    @rule(place=st.integers(0, 9), links=st.lists(KEYS, max_size=4), has_failed=st.booleans())
    def finish(self, place, links, has_failed):
        visit = self.flying.pop(place % len(self.flying))
        for key in links:
            self.job.frontier.admission.discover(visit, request(key), key, Filtering.BY_STORE)
            self.states.setdefault(key, State.PENDING)
        if has_failed:
            visit.fail("as planned")
        self.job.finish(visit)
        self.states[visit.node.key] = State.FAILED if has_failed else State.DONE

    @rule()
    def commit(self):
        self.job.commit()
        self.committed = dict(self.states)
        expected = self.states | {visit.node.key: State.LEASED for visit in self.flying}
        assert {node.key: node.state for node in self.job.all_nodes()} == expected
        assert +self.job.nodes.counts == Counter(expected.values())
        finished = {key for key, state in expected.items() if state in FINISHED}
        assert {page.key for pages in self.job.backend.graph.scan() for page in pages} == finished

    @precondition(lambda self: self.job.backend.durable)
    @rule()
    def crash_and_reopen(self):
        self.job.backend.close()
        self.job = Driver(self.reopen(), Level)
        self.states, self.flying = dict(self.committed), []
        self.roots &= self.states.keys()

    def teardown(self):
        self.commit()
        self.job.backend.close()


@pytest.mark.once
def test_a_frontier_agrees_with_the_model(open_backend):
    names = map(str, count())
    run_state_machine_as_test(
        lambda: Machine(partial(open_backend, next(names))),
        settings=settings(max_examples=40, stateful_step_count=40),
    )
