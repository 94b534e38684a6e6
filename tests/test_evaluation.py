import ir_measures
import numpy as np
import pytest
import torch
from helpers import config_of
from scipy import stats

from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.comparison import compare
from recsys.evaluation.evaluate import measure
from recsys.evaluation.folds import Fold
from recsys.evaluation.intervals import bootstrap
from recsys.evaluation.metrics import catalogue_metrics, ranking_metrics
from recsys.evaluation.verdict import as_text
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import Ranking, top_k
from recsys.training.assembly import Assembly
from recsys.training.fit import fit


def fold_with(targets):
    queries, items = np.array(
        [(q, item) for q, own in enumerate(targets) for item in sorted(own)]
    ).T
    return Fold(Part.TEST, np.arange(len(targets)), None, queries, items)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_ir_measures(seed):
    rng = np.random.default_rng(seed)
    targets = [rng.choice(60, rng.integers(1, 25), replace=False) for _ in range(40)]
    scores = rng.random((40, 60))
    hits = fold_with(targets).hits(Ranking(np.tile(np.arange(60), (40, 1)), scores).best(21))
    ours = ranking_metrics(hits, [1, 5, 20])
    judged = {str(q): {str(item): 1 for item in own} for q, own in enumerate(targets)}
    ranked = {
        str(q): {str(item): score for item, score in enumerate(row)} for q, row in enumerate(scores)
    }
    names = {"recall": "R", "hit_rate": "Success", "ndcg": "nDCG", "mrr": "RR"}
    for name, figure in ours.items():
        kind, k = name.split("@")
        theirs = (getattr(ir_measures, names[kind]) @ int(k)).calc_aggregate(judged, ranked)
        assert figure == pytest.approx(theirs), name
    assert len(ours) == 12


def test_ties_count_against_the_model():
    items = np.tile(np.arange(5), (3, 1))
    scores = np.array([[1, 1, 1, 1, 1], [3, 3, 3, 2, 1], [3, 2, 1, 1, 1]], dtype=float)
    hits = fold_with([[0], [0], [2]]).hits(Ranking(items, scores))
    assert hits.by_user("mrr@4").tolist() == [0, 1 / 3, 0]


def test_catalogue_metrics_match_their_definitions():
    counts, shown = np.array([6, 2, 0, 0, 9]), np.array([3, 1, 0, 0])
    ranked, available = np.array([[0, 1], [0, -1], [0, -1]]), np.arange(5) < 4
    assert catalogue_metrics(ranked, available, counts, [2]) == pytest.approx(
        {
            "coverage@2": 0.5,
            "novelty@2": -(3 * np.log2(7 / 12) + np.log2(3 / 12)) / 4,
            "gini@2": np.abs(shown[:, None] - shown).mean() / (2 * shown.mean()),
        }
    )


@pytest.mark.parametrize(("count", "k"), [(7, 7), (1000, 1), (1003, 10), (50_001, 50)])
def test_top_k_is_exact(count, k):
    scores = torch.randn(9, count, generator=torch.Generator().manual_seed(0))
    scores[0, : count - 2] = -torch.inf
    places = top_k(scores.numpy(), k)
    values = scores.gather(1, torch.tensor(places))
    assert values.sort(descending=True).values.equal(scores.topk(k).values)
    assert all(len(set(row)) == k for row in places.tolist())


def test_the_bootstrap_agrees_with_scipy_and_widens_with_seed_noise():
    values = np.random.default_rng(0).choice([0, 0.5, 1], 400)
    ours, theirs = bootstrap(values), stats.bootstrap([values], np.mean, rng=0).confidence_interval
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.006)
    noisy = bootstrap(values + np.array([[-0.2], [0], [0.2]]))
    assert noisy.high - noisy.low > 2 * (ours.high - ours.low)


def test_cold_targets_and_new_users_stay_in_the_denominator(demo, demo_release):
    known = ServingData.as_of(demo, Part.TEST)
    retriever = Retriever(Release.build(demo_release[0].model, known))
    found = measure(retriever, demo, Part.TEST, config_of().evaluate)
    test = demo.events_in(Part.TEST)
    assert found.overall["users"] == len(set(demo.events.owners[test]))
    users, items = ("new_users", "short_history", "active_users"), ("head", "tail", "cold")
    assert sum(found.slices[name]["users"] for name in users) == found.overall["users"]
    assert sum(found.hits[name].targets.sum() for name in items) == len(test)
    assert found.slices["cold"]["recall@50"] > 0
    assert known.available[found.ranking.items].all() and not known.available.all()


def test_an_untrained_model_is_said_to_lose(demo):
    config = config_of({"release.refit": False, "train.learning_rate": 1e-9})
    config = config.override({"blend.name": "none"})
    built = Assembly(demo, fit(demo, config.recipe), config.plan)
    comparison = compare(built.validation, built.snapshot, built.selection, demo, config.evaluate)
    text = as_text(comparison.metrics, comparison.verdict, simulated=True)
    assert "The model LOSES to its strongest baseline" in text and "simulated" in text
