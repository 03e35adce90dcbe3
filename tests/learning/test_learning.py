"""Adaptive A*, its model file, the harvest stop and the semantic scorer."""

import json
import random
import sys
import zlib
from itertools import islice

import networkx as nx
import numpy as np
import pytest
from msgspec import msgpack
from scipy.optimize import minimize

from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.learning import experience
from scrapy_frontiers.learning.model import LinkModel
from scrapy_frontiers.learning.regression import Examples, fit
from scrapy_frontiers.relevance.calibration import cosine_range
from scrapy_frontiers.relevance.embedder import Embedder
from scrapy_frontiers.strategies.adaptive import AdaptiveAStar
from tests.driving import open_redis
from tests.server import html
from tests.walking import Walk

SERIAL = {"CONCURRENT_REQUESTS": 1}

pytestmark = pytest.mark.once


def serve_shop(site, listings, posts=1500, barren_listings=0):
    dice = random.Random(0)
    names = ["".join(dice.choices("abcdefghiklmnop", k=8)) for _ in range(posts + 3 * listings)]
    blog = [(f"/blog/{name}", name) for name in names[:posts]]
    site.pages = {path: html(*dice.sample(blog, 6)) for path, _ in blog}
    site.pages["/"] = html(*blog[:30], ("/departments", "Departments"))
    site.pages["/departments"] = html(("/catalogue?page=0", "All goods"))
    for page in range(listings):
        products = [(f"/product/{name}", name) for name in names[posts + 3 * page :][:3]]
        products *= page >= barren_listings
        more = [(f"/catalogue?page={page + 1}", "Next")] * (page + 1 < listings)
        site.pages[f"/catalogue?page={page}"] = html(*products, *more)
        site.pages |= {path: html(*dice.sample(blog, 2)) for path, _ in products}


def serve_sections(site, sections=("news", "gold", "help", "jobs", "team", "labs"), size=60):
    site.pages = {"/": html(*(f"/{name}/{n}" for name in sections for n in range(size)))}
    site.fallback = html()


def share(paths, word):
    return sum(word in path for path in paths) / len(paths)


def test_it_keeps_paging_through_200_listings_beside_a_barren_blog(scrapy, site):
    serve_shop(site, listings=200)
    result = scrapy("AdaptiveAStar", items="/product/", FRONTIER_MAX_PAGES=900, **SERIAL)
    assert len(result.items) == 600  # the least possible is 802 requests


@pytest.mark.parametrize("order", ["AStar", "AdaptiveAStarPriorityQueue"])
def test_it_finds_items_behind_many_barren_pages(scrapy, site, order):
    serve_shop(site, listings=30, barren_listings=8)
    assert len(scrapy(order, items="/product/", FRONTIER_MAX_PAGES=250, **SERIAL).items) == 66


def test_it_explores_unlike_parts_and_a_seed_repeats_a_run(scrapy, site):
    serve_sections(site)
    logs = []
    for seed in (1, 1, 2):
        site.forget()
        scrapy("AdaptiveAStar", items="none", FRONTIER_SEED=seed, FRONTIER_MAX_PAGES=20, **SERIAL)
        logs.append(site.paths)
        assert len({path[:5] for path in site.paths[1:]}) == 6
    assert logs[0] == logs[1] != logs[2]


def test_dropped_items_earn_nothing(scrapy, site):
    site.pages = {"/": html(*(f"/{kind}/{n}{n % 2}" for n in range(99) for kind in "ab"[n % 2]))}
    site.fallback = html()
    pipelines = {"tests.project.parts.DropOdd": 1}
    scrapy("AdaptiveAStar", items="/./", ITEM_PIPELINES=pipelines, FRONTIER_MAX_PAGES=40, **SERIAL)
    assert share(site.paths, "/a/") > 0.8


def test_a_spiders_own_reward_outweighs_its_items(scrapy, site):
    serve_sections(site)
    result = scrapy("AdaptiveAStar", "rewarding", FRONTIER_MAX_PAGES=60, **SERIAL)
    assert share(site.paths, "gold") > 0.7
    assert result.stats["frontier/relevant"] == sum("gold" in path for path in site.paths)


def test_with_an_item_on_every_page_the_topic_decides(scrapy, site):
    serve_sections(site)
    site.fallback = lambda hit: html(text="birds" if "labs" in hit.path else "cars")
    scrapy("AdaptiveAStar", FRONTIER_TOPIC="birds", FRONTIER_MAX_PAGES=60, **SERIAL)
    assert share(site.paths, "labs") > 0.6


def test_what_it_learned_survives_a_kill(scrapy, site):
    serve_sections(site, size=150)
    options = {"items": "gold", "JOBDIR": "job", **SERIAL}
    scrapy.kill_at(60, "AdaptiveAStar", **options)
    site.forget()
    scrapy("AdaptiveAStar", FRONTIER_MAX_PAGES=30, **options)
    assert share(site.paths, "gold") > 0.95


def test_a_model_carries_over_and_is_unlearned_when_the_site_changes(scrapy, site):
    serve_sections(site, size=100)
    options = {"FRONTIER_MODEL": "models/shop", **SERIAL}
    scrapy("AdaptiveAStar", items="gold", FRONTIER_MAX_PAGES=130, **options)
    site.forget()
    scrapy("AdaptiveAStar", items="gold", FRONTIER_MAX_PAGES=20, **options)
    assert share(site.paths[1:], "gold") == 1
    changed = scrapy("AdaptiveAStar", items="team", FRONTIER_MAX_PAGES=190, **options)
    assert len(changed.items) >= 80
    assert [file.name for file in (scrapy.folder / "models").iterdir()] == ["shop"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"my notes", "not a model file"),
        (b"cos\nsystem\n(S'true'\ntR.", "not a model file"),
        (b"scrapy-frontiers model 2\n", "format 2"),
        (b"scrapy-frontiers model 1\n" + zlib.compress(b"\x80"), "damaged"),
        (b"scrapy-frontiers model 1\nxx", "damaged"),
    ],
)
def test_a_file_that_is_no_model_is_refused(tmp_path, data, message):
    (tmp_path / "model").write_bytes(data)
    with pytest.raises(SettingError, match=f"FRONTIER_MODEL=.*{message}"):
        AdaptiveAStar(Config.from_settings({"FRONTIER_MODEL": tmp_path / "model"}))


def test_the_crawl_ends_when_the_harvest_falls(scrapy, site):
    serve_sections(site)
    result = scrapy(
        "AdaptiveAStar", items="gold", FRONTIER_MIN_HARVEST=0.1, FRONTIER_HARVEST_WINDOW=40
    )
    assert (result.stats["finish_reason"], len(result.items)) == ("frontier_min_harvest", 60)
    assert len(site.hits) < 180


def test_memory_and_work_per_page_are_bounded(monkeypatch):
    monkeypatch.setattr(experience, "MAX_PAGES", 50)
    graph = nx.star_graph(9000).to_directed()
    nx.set_node_attributes(graph, {n: float(n % 3 == 0) for n in graph}, "relevance")
    walk, ranked = Walk(graph, AdaptiveAStar), [0]
    update = walk.nodes.update

    def counting(nodes, scores):
        ranked[-1] += len(nodes)
        update(nodes, scores)

    walk.nodes.update = counting
    for _, _ in zip(range(1000), walk(), strict=False):
        ranked.append(0)
    assert max(ranked) <= 6000
    assert sum(ranked) <= 200_000 + 100 * 1000 + 9000
    assert len(walk.frontier.ranker.strategy.model.experience.pages) == 50


def test_one_worker_fits_the_model_for_all_and_another_takes_over(redis, monkeypatch):
    graph = nx.star_graph(200).to_directed()
    for n in graph:
        graph.nodes[n].update(
            path=f"/{'tin' if n % 3 else 'gold'}/{n}", relevance=float(n % 3 == 0)
        )
    leader = Walk(graph, AdaptiveAStar, open_redis(redis))
    follower = Walk(graph, AdaptiveAStar, open_redis(redis), seeds=())
    leaders, followers = (walk.frontier.ranker.strategy for walk in (leader, follower))
    fitted, refit = [], LinkModel.refit
    monkeypatch.setattr(LinkModel, "refit", lambda model: fitted.append(model) or refit(model))

    def scores_after(walk, pages):
        for _ in islice(walk(), pages):
            pass
        for worker in (leader, follower) * 3:
            worker.commit()
        queue = leader.nodes.best("site", 200)
        return leaders.scores(queue), followers.scores(queue)

    first, adopted = scores_after(leader, 10)
    assert adopted == pytest.approx(first, abs=1e-4)
    later, adopted = scores_after(follower, 30)
    assert adopted == pytest.approx(later, abs=1e-4)
    assert set(fitted) == {leaders.model}
    leader.backend.close()
    list(islice(follower(), 10))
    assert fitted[-1] is followers.model


def test_the_model_file_keeps_the_worth_of_pages_that_have_left_the_experience(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(experience, "MAX_PAGES", 1000)
    walk = Walk(nx.path_graph(2500, nx.DiGraph), AdaptiveAStar, FRONTIER_MODEL=tmp_path / "model")
    walk.frontier.ranker.leads_shard = False
    list(walk())
    walk.frontier.ranker.close()
    content = zlib.decompress((tmp_path / "model").read_bytes().partition(b"\n")[2])
    assert len(msgpack.decode(content)["worths"]) == 2499  # the start page has no link to describe


def test_the_regression_agrees_with_scipy():
    dice = np.random.default_rng(0)
    examples = Examples(dice.normal(size=(60, 2)), np.arange(180) // 3, dice.integers(2, 15, 180))
    labels, prior, variance = dice.random(60), dice.normal(size=20), dice.random(20) + 0.1

    def loss(weights):
        logits = examples.times(weights)
        penalty = ((weights - prior) ** 2 / variance).sum() / 2
        return (np.logaddexp(0, logits) - labels * logits).sum() + penalty

    def refit(start):
        weights[:] = yield from fit(examples, labels, start, prior, variance)

    weights = prior.copy()
    for _ in range(3):
        list(refit(weights.copy()))
    assert weights == pytest.approx(minimize(loss, prior).x, abs=0.01)


@pytest.mark.parametrize("order", ["BestFirst", "SharkSearch", "AdaptiveAStar"])
def test_the_semantic_scorer_needs_no_shared_word(scrapy, site, order):
    pytest.importorskip("onnxruntime")
    anchors = ["Tax returns", "Diesel engines", "Sparrows and finches", "Mortgage rates"]
    site.pages = {"/": html(*((f"/{n}", anchor) for n, anchor in enumerate(anchors)))}
    site.fallback = html()
    options = {"FRONTIER_SCORER": "Semantic", "FRONTIER_TOPIC": "bird", "JOBDIR": "job"}
    scrapy(order, FRONTIER_MAX_PAGES=2, **options)
    assert site.paths == ["/", "/2"]
    scrapy(order, **options)
    assert len(site.paths) == 5


def test_a_semantic_model_in_a_folder_and_one_that_is_missing(tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    with pytest.raises(SettingError, match=r"FRONTIER_SEMANTIC_MODEL=.*tokenizer\.json"):
        Embedder(str(tmp_path))
    for name in ("tokenizer.json", "onnx/model.onnx"):
        source = hub.hf_hub_download(Config().semantic_model, name)
        (tmp_path / name.rpartition("/")[2]).symlink_to(source)
    cat, kitten, tax = Embedder(str(tmp_path))(["cat", "a small kitten", "tax " * 999])
    assert cat @ kitten > cat @ tax + 0.2
    assert cosine_range(Embedder(str(tmp_path))) == pytest.approx((0.05, 0.6), abs=0.02)
    (tmp_path / "1_Pooling").mkdir()
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling))
    by_first_token = Embedder(str(tmp_path))
    assert by_first_token(["cat"])[0] @ cat < 0.9
    assert cosine_range(by_first_token)[0] > 0.4  # first tokens are much alike


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingError, match=r"pip install .*\[semantic\]"):
        Embedder("any")
