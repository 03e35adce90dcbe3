"""On a site without a trap, the guards lose nothing. The benchmark runs many more seeds."""

import pytest

from benchmarks import ordinary
from benchmarks.apps import ADDON
from benchmarks.spider import GUARDS, scheduler


@pytest.mark.once
@pytest.mark.parametrize("seed", range(1000, 1004))
def test_every_item_of_an_ordinary_site_is_found(seed, tmp_path):
    others = GUARDS, scheduler("BreadthFirst") | GUARDS, ADDON | {"JOBDIR": str(tmp_path)}
    result = ordinary.run(seed, [ADDON, *others][seed % 4], most_records=200)
    assert result["lost"] == [], result["extras"]
    assert "log_count/ERROR" not in result["stats"]


@pytest.mark.once
@pytest.mark.slow
def test_no_more_is_lost_than_the_crawl_says():
    result = ordinary.run(2, ADDON | {"FRONTIER_TRAP_PATIENCE": 15}, needles=True)
    assert len(result["lost"]) <= result["stats"].get("frontier/audit/missing_at_most", 0)
