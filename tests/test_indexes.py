"""One contract, which every kind of index passes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import config_of

from recsys.retrieval import indexes
from recsys.retrieval.indexes import open_index, patched, save_index
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.tuning import overlaps, tune, write_index


@pytest.fixture(scope="module", params=["exact", "hnsw", "ivf", "ivf_pq", "hnswlib", "milvus"])
def built(request, demo_release):
    release = demo_release[0]
    config = config_of({"index.name": request.param, "index.k": 20}).index.suited_to(1200)
    index = config.build(release.item_vectors)
    tune(config, index, release, release.data.queries(np.arange(300)))
    return config, index, release


def test_a_tuned_index_keeps_its_overlap_on_other_queries(built):
    _, index, release = built
    queries = release.data.queries(np.arange(300, 600))
    found, exact = Retriever(release, index).rank(queries, 20), Retriever(release).rank(queries, 20)
    shared = np.mean(
        [len(set(a) & set(b)) / 20 for a, b in zip(found.items, exact.items, strict=True)]
    )
    assert shared >= 0.94
    assert overlaps(found, exact).mean() == pytest.approx(shared, abs=0.005)


def test_scores_are_inner_products(built):
    _, index, release = built
    queries = release.item_vectors[:4]
    found = index.search(queries, 5)
    expected = np.take_along_axis(queries @ release.item_vectors.T, found.items, axis=1)
    assert found.scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("options", [{"k": 5000}, {"where": {"brand": "brand-3"}, "k": 15}])
def test_k_items_come_whenever_k_exist(built, options):
    _, index, release = built
    found = Retriever(release, index).recommend("u0007", **options).items
    assert len(set(found)) == len(Retriever(release).recommend("u0007", **options).items) >= 15


def test_it_is_stored_the_same_way_twice_and_reopens(built, tmp_path):
    config, index, release = built
    again = config.build(release.item_vectors)
    again.effort = index.effort
    for name, each in [("a", index), ("b", again)]:
        save_index(config, each, tmp_path / name)
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()
    reopened, queries = open_index(tmp_path / "a", release.item_vectors), release.item_vectors[:9]
    assert reopened.effort == index.effort
    assert (reopened.search(queries, 5).items == index.search(queries, 5).items).mean() > 0.9


def test_changed_and_new_vectors_are_found_without_a_rebuild(built):
    _, index, release = built
    old = release.item_vectors
    new, query = np.vstack([old, 3 * old[7]]), old[7:8]
    best = index.search(query, 1).items[0, 0]
    new[best], new[500] = -old[7], 2 * old[7]
    found = patched(index, old, new).search(query, 10).items[0]
    assert found[:2].tolist() == [1200, 500] and best not in found


def test_the_default_follows_the_size_of_the_catalogue():
    kinds = [type(config_of().index.suited_to(n)).__name__ for n in (10**4, 10**6, 10**7)]
    assert kinds == ["Exact", "Hnsw", "Ivf"]


@pytest.mark.parametrize(("is_clustered", "kind"), [(True, "Ivf"), (False, "Hnsw")])
def test_the_default_takes_clusters_only_where_a_few_of_them_reach_the_overlap(
    demo_release, tmp_path, monkeypatch, is_clustered, kind
):
    monkeypatch.setattr(indexes, "EXACT_UP_TO", 100)
    monkeypatch.setattr(indexes, "SCANNED_LIKE_A_GRAPH", 200)
    release, rng = demo_release[0], np.random.default_rng(0)
    vectors = rng.normal(size=release.item_vectors.shape).astype(np.float32)
    if is_clustered:
        vectors = vectors[np.arange(1200) % 30] + vectors / 1000
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    trials = write_index(
        config_of({"index.k": 20}).index, replace(release, item_vectors=vectors), tmp_path
    )
    assert type(indexes.stored_config(tmp_path)).__name__ == kind and trials[-1].overlap >= 0.95
