"""Splits that hold out items and users, and the methods for those that are new."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import config_of, prepared, random_dataset, trained_release

from recsys import Retriever
from recsys.common.errors import ConfigError, DataError
from recsys.data.dataset import Part
from recsys.data.engagement import RIDGE, Predictor, lagged_figures, totals_of
from recsys.data.features import Features
from recsys.data.serving_data import ServingData
from recsys.data.transforms import Field
from recsys.evaluation.evaluate import measure, measure_model
from recsys.evaluation.folds import Fold
from recsys.models.groups import GroupsConfig
from recsys.releases.release import Release
from recsys.training.fit import fit

GROUPS = {
    "model.groups": {
        "users": ["interests", "region"],
        "items": ["category"],
        "min_users": 3,
        "popularity": 0.1,
    }
}


def demo_with(folder, values):
    return prepared(config_of(values), folder)


@pytest.mark.parametrize("order", [{}, {"data.time_column": None, "data.funnel": None}])
def test_held_out_items_reach_nothing_before_their_part(tmp_path, order):
    found = demo_with(tmp_path, {"split.name": "items"} | order)
    dataset, report = found.dataset, found.report
    assert report["rows_read"] == report["rows_kept"] + sum(report["dropped"].values())
    assert report["rows_kept"] == len(dataset.events.items) + report["events"].get("served_only", 0)
    for part in (Part.VALIDATION, Part.TEST):
        held = dataset.released == part
        assert not held[dataset.before(part).items].any()
        assert not held[dataset.impressions.before(part).items].any()
        assert not dataset.available(Part(part - 1))[held].any()
        assert 0 < held[dataset.events.items[dataset.events_in(part)]].mean() < 1
    assert np.bincount(dataset.released)[2] == pytest.approx(
        2 * np.bincount(dataset.released)[1], abs=2
    )


def test_cold_items_are_also_ranked_among_themselves(tmp_path):
    dataset = demo_with(tmp_path, {"split.name": "items"}).dataset
    retriever = Retriever(trained_release(dataset, part=Part.TEST)[0])
    found = measure(retriever, dataset, Part.TEST, config_of().evaluate)
    cold = set(np.flatnonzero(dataset.available(Part.TEST))) - set(dataset.before(Part.TEST).items)
    recalls, ids = [], np.array(dataset.items.ids)
    for query, user in enumerate(found.fold.users):
        if targets := cold & set(found.fold.target_items[found.fold.target_queries == query]):
            answer = retriever.recommend(dataset.users.ids[user], 50, allow=[*ids[list(cold)]])
            recalls.append(np.isin(ids[list(targets)], answer.items).mean())
    assert found.slices["among_cold"]["recall@50"] == pytest.approx(np.mean(recalls))
    assert np.mean(recalls) > 1.5 * 50 / len(cold)


@pytest.fixture(scope="module")
def new_users(tmp_path_factory):
    return demo_with(tmp_path_factory.mktemp("users"), {"split.name": "users"}).dataset


def test_held_out_users_have_nothing_in_training(new_users):
    sizes, shown = np.diff(new_users.bounds), new_users.impressions
    assert ((sizes > 0).sum(axis=1) <= 1).all()
    assert not sizes[shown.users[shown.parts == Part.TRAIN], 1:].any()
    assert (sizes[:, Part.TEST] > 0).sum() == pytest.approx(0.1 * sizes.any(axis=1).sum(), abs=1)


def test_rules_bucket_a_value_at_its_declared_edge():
    ages = [18, 24, 25, 26, 39.9, 40, 70, None]
    features = Features.encode([Field.fit("age", "number", range(18, 75, 3))], {"age": ages}, 8)
    keys = GroupsConfig(users={"age": [25, 40]}, items=["any"]).keys("users", features)[:, 0]
    assert [keys.tolist().index(key) for key in keys] == [0, 0, 2, 2, 2, 5, 5, 7]


def test_a_new_user_gets_the_item_types_nearest_to_their_own(new_users):
    retriever = Retriever(trained_release(new_users, GROUPS | {"train.epochs": 1})[0])
    for interest in ("toys", "audio", "garden"):
        answer = retriever.recommend(profile={"interests": interest, "region": "nowhere"})
        liked = {
            new_users.items.ids[item] for item in new_users.facets["category"].labelled(interest)
        }
        assert answer.source == "groups" and len(liked & set(answer.items)) >= 6
    assert retriever.recommend(profile={"age": 30}).source == "model"
    assert retriever.recommend(profile={"region": "north"}, events=["i0001"]).source == "model"
    larger = retriever.with_items({name: {"category": name} for name in ("toys", "audio")})
    assert (
        larger.recommend(profile={"interests": "toys"}, allow=["audio", "toys"]).items[0] == "toys"
    )


def test_the_gate_reads_how_many_events_the_user_has_had(demo):
    version, _ = trained_release(demo, {"model.new_user_gate": True, "model.new_user_events": 3})
    histories = [[f"i{n:04}" for n in range(length)] for length in (2, 3)]

    def scores():
        return [Retriever(version).recommend(history=h).scores for h in histories]

    before, gate = scores(), version.model.users.gate
    assert gate.bias.abs().amax(2).all()
    with torch.no_grad():
        gate.bias[:, 1] = 0
    assert [now == then for now, then in zip(scores(), before, strict=True)] == [False, True]


def test_the_penalty_lowers_popular_items_and_leaves_the_weights(demo):
    plain, lowered = (trained_release(demo, {"model.popularity_penalty": p})[0] for p in (0, 0.1))
    change = lowered.item_vectors - plain.item_vectors
    assert not change[:, :-1].any()
    assert change[:, -1] == pytest.approx(-0.1 * np.log1p(plain.data.recent[:, -1]), abs=1e-6)


def test_the_predictor_is_ridge_regression_and_gives_way_to_evidence(demo):
    rows, content = demo.impressions.before(Part.VALIDATION), demo.items.features.matrix()
    totals = totals_of(rows.items, rows.figures, len(demo.items))
    predictor = Predictor.fit(content, totals, confidence=20, predicts=True)
    counts, dense = np.bincount(rows.items, minlength=len(totals)), content.toarray()
    rates = np.bincount(rows.items, rows.clicked, len(totals)) / counts.clip(1) * np.log(2)
    observed, trust = (rates - predictor.mean) / predictor.spread, counts / (counts + 20)
    gram = dense.T * trust @ dense + RIDGE**2 * np.eye(dense.shape[1])
    predicted = dense @ np.linalg.solve(gram, dense.T * trust @ observed)
    assert predicted.std() > 0.1
    expected = trust * observed + (1 - trust) * predicted
    assert predictor.blend(content, totals, 20)[:, 0] == pytest.approx(expected, abs=0.01)


def test_a_period_knows_only_earlier_engagement(demo):
    rows = demo.impressions.before(Part.VALIDATION)
    starts = np.quantile(rows.times, [0, 0.3, 0.6], method="nearest")
    flipped = np.where(rows.times[:, None] >= starts[1], 1 - rows.figures, rows.figures)
    first, second = (
        lagged_figures(demo.items.features, replace(rows, figures=figures), starts, 20, True)
        for figures in (rows.figures, flipped)
    )
    assert (first == second).all(axis=(0, 2)).tolist() == [True, True, False]
    assert not first[:, 0].any()


@pytest.mark.parametrize(("mode", "differ"), [("predicted", True), ("observed", False)])
def test_a_new_item_is_served_with_its_predicted_figures(demo, mode, differ):
    values = {"model.engagement": mode, "model.content_prior": False}
    retriever = Retriever(trained_release(demo, values)[0])
    added = retriever.with_items({"cheap": {"price": 2}, "dear": {"price": 200}})
    cheap, dear = added.release.item_vectors[-2:, -1]
    assert (cheap != dear) == differ


def test_held_out_engagement_does_not_reach_the_weights(demo):
    other = deepcopy(demo)
    other.impressions.figures[other.impressions.parts > Part.TRAIN] = 7
    recipe = config_of({"model.engagement": "predicted", "train.epochs": 1}).recipe
    first, second = (fit(dataset, recipe).model.state_dict() for dataset in (demo, other))
    assert all(first[name].equal(second[name]) for name in first)


@pytest.mark.parametrize("others", [0, 0.5])
def test_a_scenario_is_measured_and_served_and_the_others_only_train(tmp_path, demo, others):
    dataset = demo_with(
        tmp_path, {"data.scenario": "Deals", "data.other_scenarios": others}
    ).dataset
    deals = 1 + dataset.contexts.fields[0].vocabulary.index("deals")
    is_deal = dataset.contexts.take(dataset.context_rows).tokens == deals
    assert (dataset.weights == demo.weights * np.where(is_deal, 1, others)).all()
    scored = demo.events_in(Part.TEST)
    scored = scored[is_deal[scored] & (demo.weights[scored] > 0)]
    assert len(Fold.build(dataset, Part.TEST, 10**6).target_items) == len(scored)
    retriever = Retriever(trained_release(dataset)[0])
    plain, deals, home = (
        retriever.recommend("u0007", context=context).scores
        for context in ({}, {"scenario": "deals"}, {"scenario": "home"})
    )
    evaluated = retriever.rank(retriever.data.queries(dataset.users.find(["u0007"])), 10)
    assert home != plain == deals == evaluated.scores[0].tolist()


def test_hiding_histories_teaches_the_tower_about_new_users(new_users):
    def recall(rate):
        config = config_of({"model.history_dropout": rate, "train.epochs": 4})
        model = fit(new_users, config.recipe).model
        return measure_model(model, new_users, Part.VALIDATION, config.evaluate).overall[
            "recall@50"
        ]

    assert recall(0.5) > recall(0.0)


def test_the_test_can_be_kept_from_seeing_validation_events(tmp_path):
    dataset = random_dataset(tmp_path, test_sees_validation=False)
    known = ServingData.as_of(dataset, Part.TEST)
    assert len(known.histories.items) == len(dataset.events_in(Part.TRAIN))
    retriever = Retriever(Release.build(fit(dataset, config_of().recipe).model, known))
    task = measure(retriever, dataset, Part.TEST, config_of().evaluate).fold
    assert (task.histories.lengths == known.histories.lengths[task.users]).all()


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"data.scenario": "deal"}, DataError, "Did you mean 'deals'"),
        ({"data.other_scenarios": 0}, ConfigError, "needs data.scenario"),
        ({"data.engagement": [], "model.engagement": "observed"}, ConfigError, "data.engagement"),
        ({"split.name": "random", "model.engagement": "observed"}, ConfigError, "future"),
        ({"model.groups": {"users": ["regoin"], "items": ["brand"]}}, ConfigError, "'region'"),
        ({"model.groups.users": ["region"]}, ConfigError, "both users and items"),
    ],
)
def test_a_method_that_the_data_does_not_allow_is_refused(tmp_path, values, error, message):
    with pytest.raises(error, match=message):
        fit(demo_with(tmp_path, values).dataset, config_of(values).recipe)
