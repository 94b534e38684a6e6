"""The blend, the refits and event types, from a log to what is served."""

import gc
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    TYPED,
    assembled,
    config_of,
    from_files,
    prepared,
    random_dataset,
    shop_log,
    write_rows,
)

from recsys import Retriever
from recsys.blend.config import Learned
from recsys.blend.examples import KEPT, Examples
from recsys.common.errors import ConfigError, QueryError
from recsys.data.dataset import Part
from recsys.evaluation.comparison import compare
from recsys.evaluation.verdict import headline
from recsys.releases.files import load_release
from recsys.releases.patches import apply_patch, save_patch
from recsys.retrieval.requests import Request
from recsys.training.assembly import Assembly
from recsys.training.batches.step import Cursor
from recsys.training.refit import RefitBatches
from recsys.updates.delivery import read_new
from recsys.updates.modes import update_full, update_incremental

LOG = shop_log()
DATA = {"name": "files", "interactions": "log.csv", **TYPED}
DATES = {"split.name": "time", "split.validation": "2023-12-15", "split.test": "2023-12-20"}
TEST_BEGINS = 1_703_030_400


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_rows(folder / "log.csv", LOG)
    return assembled(from_files(folder, **TYPED).dataset, {"blend.cutoffs": 2})


@pytest.fixture(scope="module")
def served(shop):
    state = {name: tensor.numpy() for name, tensor in shop.refits.served.optimizer.items()}
    return Retriever(replace(shop.served, optimizer=state))


def test_the_blend_ranks_better_than_the_tower_and_every_source(shop):
    found = compare(
        shop.validation, shop.snapshot, shop.selection, shop.dataset, config_of().evaluate
    )
    metrics = found.metrics
    assert set(metrics["baselines"]) == set(config_of().plan.sources) - {
        "slim",
        "tf_idf",
        "transitions",
        "walks",
    }
    for part in ("validation", "test"):
        assert metrics[part]["ndcg@10"] > metrics["tower"][part]["ndcg@10"]
    assert found.verdict[0]["low"] > 0
    best = max(baseline["test"]["ndcg@10"] for baseline in metrics["baselines"].values())
    assert found.verdict[0]["theirs"] == pytest.approx(best)
    assert metrics["added_by"]["buy_again"]["ndcg@10"]["mean"] > 0


def test_each_release_has_learned_everything_before_its_cutoff(shop):
    for release, part in [(shop.validation, 1), (shop.snapshot, 2), (shop.served, 3)]:
        events = shop.dataset.before(Part(part))
        assert len(release.data.histories.items) == len(events.items)
        assert set(np.flatnonzero(release.data.items.id_rows)) == set(events.items)
    weights = [
        r.model.items.popularity.weight[1] for r in (shop.validation, shop.snapshot, shop.served)
    ]
    assert len({weight.item() for weight in weights}) == 3


def test_later_events_change_no_weight_count_or_list(tmp_path):
    def snapshot(rows):
        write_rows(tmp_path / "log.csv", [LOG[0], *rows])
        dataset = prepared(config_of({"data": DATA} | DATES), tmp_path).dataset
        built = assembled(dataset, {"blend.cutoffs": 2, "train.epochs": 1})
        built.explains = False
        data, users = built.snapshot.data, [f"u{user}" for user in range(0, 400, 7)]
        counted = np.flatnonzero(data.recent.any(axis=1))
        return (
            {name: weights.tolist() for name, weights in built.snapshot.model.state_dict().items()},
            {data.items.ids[item]: data.recent[item].tolist() for item in counted},
            [
                a.items
                for a in Retriever(built.snapshot).recommend_many(
                    [Request(user_id=u) for u in users]
                )
            ],
        )

    past = [row for row in LOG[1:] if row[2] < TEST_BEGINS]
    future, rng = LOG[1 + len(past) :], np.random.default_rng(0)
    changed = {
        "add": future + [[f"u{n}", f"a{n % 9}", TEST_BEGINS + n, "cart"] for n in range(300, 700)],
        "delete": future[::3],
        "permute": [
            [row[0], future[n][1], *row[2:]]
            for row, n in zip(future, rng.permutation(len(future)), strict=True)
        ],
    }
    expected = snapshot(past + future)
    assert [name for name, rows in changed.items() if snapshot(past + rows) != expected] == []


def test_a_viewed_item_stays_recommendable_and_a_bought_one_does_not(served):
    def answer(kind):
        history = ["staple3", {"item_id": "i2-5", "type": kind}]
        return served.recommend(history=history, k=1000).items

    assert "i2-5" in answer("VIEW")[:3] and "i2-5" not in answer("purchase")
    assert "staple3" not in answer("view") and len(answer("view")) == len(served.data.items) - 1
    with pytest.raises(QueryError, match="Did you mean 'view'"):
        answer("viwe")


def test_filters_narrow_the_blends_list_and_batches_agree(served):
    best = served.recommend("u7", k=20)
    assert served.release.blend.weights and served.recommend("u7", k=5).items == best.items[:5]
    assert served.recommend("u7", deny=best.items[:2], k=5).items == best.items[2:7]
    few = served.recommend("u7", allow=best.items[::-4])
    assert few.items == best.items[3::4] and few.scores == pytest.approx(
        best.scores[3::4], abs=1e-4
    )
    assert best.items[0] not in served.without(items=best.items[:1]).recommend("u7", k=999).items
    requests = [Request(user_id="u7", k=20), Request(k=20), Request(history=["i1-1"], k=20)]
    assert served.recommend_many(requests)[0].items == best.items
    rows = [row for row in next(served.recommend_all(20)).to_pylist() if row["user_id"] == "u7"]
    assert [row["item_id"] for row in rows] == best.items


def test_a_history_in_a_request_gives_the_stored_users_list(served):
    events = [{"item_id": i, "time": at, "type": kind} for u, i, at, kind in LOG if u == "u7"]
    assert served.recommend(history=events).items == served.recommend("u7").items


def test_sources_are_stored_take_updates_and_forget_users(shop, served, tmp_path):
    served.release.save(tmp_path / "release")
    assert Retriever.load(tmp_path / "release").recommend("u7") == served.recommend("u7")
    at, config = LOG[-1][2] + 10, config_of({"data": DATA})
    rows = [[f"v{n}", item, at + n, "purchase"] for n in range(30) for item in ("tea", "pot")]
    path = write_rows(tmp_path / "day.csv", [LOG[0], *rows, ["u7", "pot", at, "view"]])
    old, recipe = load_release(tmp_path / "release", for_writing=True), shop.trained.recipe
    tables = read_new(config.data, old.data, str(path))
    patched = update_incremental(old, tables, recipe, config.update).release
    save_patch(old, patched, tmp_path)
    full = update_full(old, tables, recipe, config.update).release
    for release in (patched, apply_patch(old, tmp_path), full):
        retriever, basket = Retriever(release), release.sources["basket"].arrays
        [tea, pot] = release.data.items.find(["tea", "pot"])
        assert basket["neighbours"][tea, basket["weights"][tea].argmax()] == pot
        assert "pot" in retriever.recommend("u7").items
        assert set(retriever.recommend(k=2).items) == {"tea", "pot"}
    assert Retriever(patched).recommend("u7") == Retriever(apply_patch(old, tmp_path)).recommend(
        "u7"
    )
    forgotten = retriever.without(users=[f"v{n}" for n in range(30)]).release
    assert not forgotten.sources["basket"].arrays["weights"][tea].any()


def test_with_no_blend_the_tower_is_served_and_the_sources_are_baselines(shop):
    plan = config_of().override({"blend.name": "none", "sources": ["popularity", "ease"]}).plan
    alone = replace(shop, plan=plan)
    found = compare(
        alone.validation, alone.snapshot, alone.selection, shop.dataset, config_of().evaluate
    )
    assert found.metrics["test"] == found.metrics["tower"]["test"]
    assert list(found.metrics["baselines"]) == ["popularity", "ease"] and not alone.served.sources


def examples_in_which(second, users):
    """The tower's signal is noise, and the other source's is the logit, times `second`."""
    rng = np.random.default_rng(0)
    logits, noise = rng.normal(size=(2, users, KEPT, 1)) * 2
    chosen = (logits[..., 0] + rng.gumbel(size=(users, KEPT))).argmax(1)
    signals = {"tower": noise.astype("f2"), "other": (second * logits).astype("f2")}
    weights, counts = np.eye(KEPT, dtype="f")[chosen], np.ones((users, KEPT), dtype="f")
    return Examples(
        np.arange(users), rng.normal(size=(users, 3)).astype("f"), weights, counts, signals
    )


def test_the_blend_recovers_a_known_logit_and_gives_way_where_users_are_few():
    examples = examples_in_which(0.5, 1500)
    selection = Learned(hidden=0).select(examples, explains=False)
    assert selection.anchor == "other"
    assert selection.blend.weights["linear"][0] == pytest.approx([0, 2], abs=0.1)
    assert Learned().select(examples_in_which(0.5, 30)).blend is None


def test_a_blend_that_loses_to_its_best_source_is_not_served(monkeypatch):
    monkeypatch.setattr(
        "recsys.blend.blend.Blend.scores", lambda _, signals, traits: signals[..., 0]
    )
    monkeypatch.setattr("recsys.blend.learning.STEPS", 5)
    assert Learned().select(examples_in_which(1, 200)).blend.sources == ["other"]


@pytest.mark.parametrize(
    ("low", "high", "users", "words"),
    [
        (0.1, 0.2, 99, "beats"),
        (-0.2, 0.1, 99, "level"),
        (-0.2, -0.1, 99, "LOSES"),
        (1, 1, 5, "no verdict"),
    ],
)
def test_the_verdict_follows_the_interval(low, high, users, words):
    row = {"baseline": "ease", "metric": "ndcg@10", "low": low, "high": high}
    assert words in headline([row], users)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["eas"], "Did you mean 'ease'"),
        ({"ease": {"penalty": 0}}, "sources.ease.penalty"),
        (3, "write auto"),
    ],
)
def test_a_wrong_source_is_named(sources, message):
    with pytest.raises(ConfigError, match=message):
        config_of({"sources": sources}).check()


def test_the_popularity_penalty_survives_the_blend(shop):
    recipe = shop.trained.recipe
    model = recipe.model.model_copy(update={"popularity_penalty": 0.1})
    trained = replace(shop.trained, recipe=replace(recipe, model=model))
    blend = Assembly(shop.dataset, trained, shop.plan, explains=False).selection.blend
    plain, lowered = (
        Retriever(replace(shop.validation, blend=each)).recommend("u7", k=999)
        for each in (shop.selection.blend, blend)
    )
    data = shop.validation.data
    expected = np.array(plain.scores) - np.log1p(data.recent[data.items.find(plain.items), -1])
    found = dict(zip(lowered.items, lowered.scores, strict=True))
    assert [found[item] for item in plain.items] == pytest.approx(expected, abs=1e-4)


def test_a_refit_of_a_large_log_trains_on_every_new_target_and_few_old_ones(shop):
    later, first_new = shop.refits.later, shop.dataset.bounds[:, Part.VALIDATION]
    new = set(shop.dataset.targets_in(Part.VALIDATION).tolist())

    def targets(trims):
        batches = RefitBatches(later, shop.trained.recipe, None, first_new=first_new, trims=trims)
        steps = (step.batch for step in batches.steps(Cursor()))
        return [event for batch in steps for event in batch.events[batch.weights > 0].tolist()]

    trimmed, whole = targets(True), targets(False)
    assert new <= set(trimmed) and len(trimmed) == len(set(trimmed)) < 0.6 * len(whole)


def test_a_refit_of_a_large_log_leaves_no_batches_in_memory(shop, monkeypatch):
    monkeypatch.setattr("recsys.training.refit.MANY_EVENTS", 0)
    gc.disable()
    try:
        assert replace(shop.refits).tested.curves
        assert not [each for each in gc.get_objects() if type(each) is RefitBatches]
    finally:
        gc.enable()


def test_a_refit_of_a_log_with_no_order_is_gentle(tmp_path):
    assembly = assembled(random_dataset(tmp_path, split="random"), {"release.refit_epochs": "auto"})
    curves = assembly.refits.tested.curves
    assert (
        len(curves) == 1
        and curves[0]["learning_rate"] <= 0.1 * assembly.trained.recipe.train.learning_rate
    )
