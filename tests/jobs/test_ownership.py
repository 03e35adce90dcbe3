"""A job belongs to one spider."""

import pytest

from tests.server import tree


@pytest.fixture(autouse=True)
def pages(site):
    site.pages = tree(40)


def test_another_spider_is_refused_and_a_renamed_one_accepted(scrapy, site, job):
    first = scrapy("AStar", seeds="/0", FRONTIER_MAX_PAGES=9, **job)
    other = scrapy("AStar", "bulky", seeds="/0", check=False, **job)
    assert (other.status, len(site.hits)) == (1, 9)
    assert "FRONTIER_RENAMED_FROM=links" in other.errors[0]
    renamed = scrapy("AStar", "bulky", seeds="/0", FRONTIER_RENAMED_FROM="links", **job)
    assert sorted(first.paths + renamed.paths) == sorted(site.pages)
    scrapy("AStar", "bulky", seeds="/0", **job)


def test_an_unfinished_job_refuses_other_arguments(scrapy, site, job):
    options = {"seeds": "/0", "FRONTIER_MAX_PAGES": 5, **job}
    scrapy("AStar", kind="tents", gone="1", password="hunter2", **options)
    refused = scrapy("AStar", kind="stoves", check=False, **options)
    assert (refused.status, len(site.hits) <= 10) == (1, True)
    assert "other spider arguments: -a gone, -a kind." in refused.errors[0]
    assert "Traceback" not in refused.log or not 1
    scrapy("AStar", kind="tents", gone="1", password="hunter3", **options)
    scrapy("AStar", kind="stoves", FRONTIER_IGNORE_ARGUMENTS="kind,gone", seeds="/0", **job)
    assert scrapy("AStar", kind="lamps", **options).paths == ["/0"]


def test_jobdir_takes_the_spiders_attributes(scrapy, site):
    options = {"seeds": "/0", "JOBDIR": "jobs/%(name)s/%(shop)s"}
    scrapy("AStar", "wordy", shop="a", FRONTIER_MAX_PAGES=9, **options)
    assert len(scrapy("AStar", shop="a", **options).paths) == 40
    assert scrapy("AStar", "wordy", shop="a", **options).stats["test/state"] == 40
    assert {path.name for path in (scrapy.folder / "jobs").iterdir()} == {"links", "wordy"}
    jobs = {"JOBDIR": options["JOBDIR"]}
    assert "Choose with --spider" in scrapy.frontier("status", status=1, **jobs)
    assert scrapy.frontier("status", "--spider=wordy", "--json", **jobs)["done"] == 40
    assert "no attribute shop" in scrapy("AStar", check=False, **options).errors[0]
    assert (
        "Set SCHEDULER" in scrapy("OPICPriorityQueue", shop="a", check=False, **options).errors[0]
    )


@pytest.mark.parametrize(
    ("setting", "is_ranked_afresh"),
    [
        ({"FRONTIER_LANGUAGE": "sv"}, True),
        ({"FRONTIER_ADAPTIVE_DISCOUNT": 0.1}, True),
        ({"FRONTIER_SEMANTIC_MODEL": "not in use"}, False),
    ],
)
def test_a_resume_ranks_afresh_if_a_setting_bears_on_the_scores(scrapy, setting, is_ranked_afresh):
    options = {"seeds": "/0", "FRONTIER_TOPIC": "owls", "FRONTIER_MAX_PAGES": 3, "JOBDIR": "job"}
    scrapy("AdaptiveAStar", **options)
    assert ("afresh" in scrapy("AdaptiveAStar", **options, **setting).log) == is_ranked_afresh


def test_scrapyds_arguments_are_no_reason_for_a_warning(scrapy):
    for run in ("first", "second"):
        result = scrapy("AStar", seeds="/0", JOBDIR="job", FRONTIER_MAX_PAGES=5, _job=run)
    assert "WARNING" not in result.log


def test_each_path_takes_the_spiders_name(scrapy):
    (scrapy.folder / "links.txt").write_text("Owls and their nests")
    paths = {"FRONTIER_MODEL": "%(name)s.model", "FRONTIER_GOAL": "%(name)s.txt"}
    scrapy("AdaptiveAStar", seeds="/0", **paths)
    assert [path.name for path in scrapy.folder.glob("*.model")] == ["links.model"]
