"""Hard negatives: where they come from, what they never are, and what they do to the loss."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import config_of, from_files, random_dataset, random_log, write_rows

from recsys.common.errors import ConfigError, DataError
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.funnel import negatives
from recsys.funnel.negatives import Job, hard_negatives
from recsys.funnel.ranking import Moments, auc
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.training.batches.builder import Batches, Cursor
from recsys.training.defaults import resolve
from recsys.training.fit import fit
from recsys.training.preparation import initial_model, trend_table
from recsys.training.scoring import batch_loss

HARD = {"negatives.hard": 0.5, "negatives.very_hard": 0.5}
SMALL = {"epochs": 1, "dimension": 8, "hard_ranks": [20, 40], "very_hard_ranks": [0, 20]}


def recipe_for(source, values=None, **mining):
    settings = {"negatives.mining": SMALL | {"source": source} | mining}
    return config_of(HARD | settings | (values or {})).recipe


@pytest.fixture(scope="module", params=["log", "ranker", "band", "neighbours"])
def mined(request, demo):
    return hard_negatives(demo, recipe_for(request.param))


def test_shown_items_and_own_positives_are_never_hard_negatives(demo, mined):
    shown = demo.impressions.before(Part.VALIDATION)
    assert (~shown.clicked).sum() > 10_000
    events, _, places = where = np.nonzero(mined >= 0)
    pairs = set(zip(demo.events.owners[events].tolist(), mined[where].tolist(), strict=True))
    assert not pairs & set(zip(shown.users.tolist(), shown.items.tolist(), strict=True))
    assert set(events) <= set(demo.events_in(Part.TRAIN))
    # A user's first event has no predecessor to take neighbours of.
    assert (places == 0).sum() > 1.6 * len(demo.events_in(Part.TRAIN))


def test_what_was_skipped_changes_no_easy_negative(demo):
    unshown = replace(demo, impressions=None, funnel=None)
    first, second = (
        fit(dataset, config_of({"train.epochs": 1}).recipe) for dataset in (demo, unshown)
    )
    assert first.curves == second.curves


@pytest.mark.parametrize("source", ["log", "ranker", "neighbours"])
def test_held_out_rows_do_not_reach_the_negatives(demo, source):
    other, rng = deepcopy(demo), np.random.default_rng(0)
    is_late = other.funnel.times >= demo.traits.cutoffs[0]
    other.funnel.items[is_late] = rng.permutation(other.funnel.items[is_late])
    is_late = other.impressions.parts > Part.TRAIN
    other.impressions.items[is_late] = rng.permutation(other.impressions.items[is_late])
    first, second = (hard_negatives(dataset, recipe_for(source)) for dataset in (demo, other))
    assert (first == second).all()


def test_a_logged_negative_is_among_the_latest_before_its_event(demo):
    hard, funnel = hard_negatives(demo, recipe_for("log", keep=3)), demo.funnel
    shown = demo.impressions.before(Part.VALIDATION)
    for event in demo.events_in(Part.TRAIN)[::97]:
        user, now = demo.events.owners[event], demo.events.times[event]
        for kind in range(2):
            dropped = funnel.items[
                (funnel.users == user) & (funnel.kinds == kind) & (funnel.times <= now)
            ]
            expected = set(dropped[-3:]) - set(shown.items[shown.users == user])
            assert set(hard[event, kind]) - {-1} == expected


def test_a_band_holds_the_ranks_that_serving_gives_at_that_moment(tmp_path, monkeypatch):
    dataset, trained = random_dataset(tmp_path, split="leave_one_out"), []
    monkeypatch.setattr(negatives, "fit", lambda *given: trained.append(fit(*given)) or trained[0])
    hard = hard_negatives(dataset, recipe_for("auto", hard_ranks=[3, 6], very_hard_ranks=[0, 3]))
    known = ServingData.as_of(dataset, Part.VALIDATION)
    retriever = Retriever(Release.build(trained[0].model, known))
    users = np.flatnonzero((known.histories.lengths > 2) & (known.histories.lengths < 15))
    users = users[dataset.weights[dataset.bounds[users, Part.VALIDATION] - 1] > 0]
    last = dataset.bounds[users, Part.VALIDATION] - 1
    queries = replace(
        known.queries(users), histories=dataset.events.cut(dataset.bounds[users, 0], last)
    )
    ranked = retriever.rank(queries, 6, denied=known.histories.take(users)).items
    assert len(users) > 10
    assert (np.sort(hard[last, 0, :3]) == np.sort(ranked[:, 3:])).all()
    assert (np.sort(hard[last, 1, :3]) == np.sort(ranked[:, :3])).all()


def test_the_ranker_learns_clicks_and_its_rejects_are_kept(demo):
    job = Job.parse(recipe_for("ranker", keep=2).mining)
    ranker, report = job.ranker(demo)
    assert report["validation_auc"] > 0.6
    events = demo.events_in(Part.TRAIN)[::50]
    whole_band = Job.parse(recipe_for("band", keep=20).mining).negatives(demo, None)[events, 0]
    moments = demo.events.owners, demo.events.times, demo.context_rows, demo.events.items
    merits = Moments(demo).score(ranker, *(column[events] for column in moments), whole_band)
    worst = np.take_along_axis(whole_band, merits.argsort().numpy()[:, :2], axis=1)
    assert (job.negatives(demo, ranker)[events, 0] == worst).mean() > 0.99


def test_auc_counts_ties_as_half():
    assert auc(np.array([3, 2, 2, 1]), np.array([True, True, False, False])) == 3.5 / 4


def test_each_kind_takes_its_share_of_the_loss_with_no_log_q(demo):
    values = {"negatives.hard": 3, "negatives.very_hard": 0, "model.dropout": 0}
    recipe = resolve(recipe_for("log", values), demo)
    hard, model = hard_negatives(demo, recipe), initial_model(demo, recipe)
    hard[::2] = -1
    batch = next(Batches(demo, recipe, trend_table(demo, recipe), hard).steps(Cursor())).batch
    items = model.items(batch.items)
    users, expected = model.users(batch.users, items), 0
    has_any = (batch.hard[0] >= 0).any(1)
    for position in torch.nonzero(has_any).flatten().tolist():
        own = batch.hard[0, position]
        logits = (
            items[torch.cat([batch.positives[[position]], own[own >= 0]])]
            @ users[position]
            * recipe.loss.scale
        )
        expected -= 0.75 * batch.weights[position] * logits.log_softmax(0)[0]
    easy = batch._replace(hard=batch.hard[:0], weights=batch.weights * (1 - 0.75 * has_any))
    assert 0 < has_any.sum() < torch.count_nonzero(batch.weights)
    torch.testing.assert_close(
        batch_loss(model, batch, recipe), expected + batch_loss(model, easy, recipe)
    )


@pytest.mark.parametrize("loss", ["triplet_hinge", "triplet_logistic", "pointwise"])
def test_every_loss_learns_with_hard_negatives(demo, loss):
    recipe = recipe_for("log", {"loss.name": loss, "train.monitor": "recall@50"})
    assert fit(demo, recipe, hard=hard_negatives(demo, recipe)).curves[-1]["recall@50"] > 0.27


def test_a_funnel_log_is_read_or_refused_by_place(tmp_path):
    log = random_log()
    write_rows(tmp_path / "log.csv", log)
    rows = [
        [*log[0], "Dropped By"],
        [*log[1], "Ranker"],
        ["nobody", *log[1][1:], "ranker"],
        [*log[2], ""],
    ]
    declared = {"time_column": "timestamp", "funnel": "funnel.csv"}
    write_rows(tmp_path / "funnel.csv", rows)
    prepared = from_files(tmp_path, **declared)
    assert prepared.report["funnel"] == {"rows_read": 3, "rows_kept": 1}
    assert prepared.dataset.funnel.kinds.tolist() == [1]
    write_rows(tmp_path / "funnel.csv", [*rows, [*log[3], "shown"]])
    with pytest.raises(DataError, match="row 5.*'shown' has no entry in data.funnel_stages"):
        from_files(tmp_path, **declared)


@pytest.mark.parametrize(
    ("source", "message"), [("log", "data.funnel"), ("ranker", "data.positives")]
)
def test_a_source_that_the_data_lacks_is_refused(tmp_path, source, message):
    with pytest.raises(ConfigError, match=message):
        hard_negatives(random_dataset(tmp_path), recipe_for(source))
