"""Pipelines that hold items back, and handlers of item_changed, lose nothing."""

import json

import pytest

from tests.changes.test_item_changes import KEYED, wares
from tests.items.test_lost_items import FAULTS, exported
from tests.server import Reply, tree


@pytest.fixture
def options(site, job):
    site.pages = {path: Reply(page, seconds=0.01) for path, page in tree(200).items()}
    return {"seeds": "/0", "FRONTIER_LEASE": 1, "CONCURRENT_REQUESTS": 4, **job}


@pytest.mark.parametrize("limit", [30, 10_000])
def test_a_pipeline_that_writes_in_batches_loses_none_to_a_kill(scrapy, site, options, limit):
    options |= {"ITEM_PIPELINES": {f"{FAULTS}.Hoarding": 1}, "FRONTIER_PIPELINE_REPEATS": limit}
    scrapy.kill_at(118, "BreadthFirst", args=["-o", "a.jsonl"], **options)
    result = scrapy("BreadthFirst", args=["-o", "a.jsonl"], **options)
    assert f"FRONTIER_PIPELINE_REPEATS limits that to {limit}" in result.log
    assert set(exported(scrapy)) == set(site.pages)
    assert len(exported(scrapy)) <= len(site.hits) + min(limit, 125)
    assert exported(scrapy, "a.jsonl") == sorted(site.pages)


@pytest.mark.parametrize("pipeline", ["tests.project.parts.Batching", f"{FAULTS}.Choking"])
def test_one_that_handles_checkpoints_or_never_closes_gets_no_repeats(scrapy, options, pipeline):
    options["ITEM_PIPELINES"] = {pipeline: 1}
    scrapy.kill_at(100, "BreadthFirst", **options)
    assert "items again" not in scrapy("BreadthFirst", **options).log


def test_a_handler_that_raises_gets_the_change_in_the_next_run(scrapy, site, job):
    def heard():
        return [json.loads(line) for line in (scrapy.folder / "alerts").read_text().splitlines()]

    site.pages = {"/": wares({"a": 1, "b": 2, "c": 3})}
    options = {"EXTENSIONS": {f"{FAULTS}.Alerting": 0}, **KEYED, **job}
    (broken := scrapy.folder / "broken").touch()
    failed = scrapy("ChangeFilter", "wares", check=False, **options)
    assert (failed.status, heard()) == (1, ["a"])
    assert "the handlers of item_changed" in "".join(failed.errors)
    broken.unlink()
    for _ in range(2):
        scrapy("ChangeFilter", "wares", **options)
        assert heard() == ["a", "b", "c"]
