from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import config_of, from_files, new_day, random_log, trained_release, write_rows
from safetensors.numpy import load_file

from recsys.releases.patches import ROWS, apply_patch, save_patch
from recsys.retrieval.retriever import Retriever
from recsys.updates.batches import StreamBatches
from recsys.updates.delivery import read_new
from recsys.updates.gate import UpdateRefused
from recsys.updates.modes import update_full, update_incremental

CONFIG = config_of()
ITEM_IDS = "items.fields.ids.weight"


@pytest.fixture(scope="module")
def start(demo):
    return trained_release(demo, {"model.user_id": True})


def tables(release, path, config=CONFIG, **others):
    return read_new(config.data, release.data, str(path), **others)


def weights(release):
    return release.model.state_dict()


def test_an_incremental_update_moves_only_the_rows_in_its_file(start, tmp_path):
    (old, recipe), path = start, tmp_path / "day.csv"
    rows = new_day(path, extra=[("newcomer", "novelty"), ("u0007", "novelty")])
    new = update_incremental(old, tables(old, path), recipe, CONFIG.update).release
    known, was = new.data, old.data
    assert known.items.ids == [*was.items.ids, "novelty"]
    trained = np.flatnonzero(was.items.id_rows)
    assert (known.items.id_rows[trained] == was.items.id_rows[trained]).all()
    items = known.items.find(row[1] for row in rows)
    users = known.users.find(row[0] for row in rows)
    allowed = {
        name: set(known.items.id_rows[items]) for name in (ITEM_IDS, "items.popularity.weight")
    }
    allowed["users.profile.ids.weight"] = set(known.users.id_rows[users])
    for name, before in weights(old).items():
        differs = (weights(new)[name][: len(before)] != before).reshape(len(before), -1).any(1)
        moved = set(torch.nonzero(differs).flatten().tolist())
        assert moved <= allowed.get(name, set()) and bool(moved) == (name in allowed), name
    changed = (new.item_vectors[:-1, :-1] != old.item_vectors[:, :-1]).any(axis=1)
    # An item whose one event repeats an earlier one is not trained on.
    assert set(np.flatnonzero(changed)) <= set(items) and changed.sum() > 0.95 * len(set(items))
    rebuilt = type(new).build(new.model, known).item_vectors
    assert new.item_vectors == pytest.approx(rebuilt, abs=1e-5)
    assert new.optimizer[f"{ITEM_IDS}/step"] > old.optimizer[f"{ITEM_IDS}/step"]
    assert Retriever(new).recommend("newcomer").source == "model"

    save_patch(old, new, tmp_path)
    loaded = apply_patch(old, tmp_path)
    assert set(load_file(tmp_path / ROWS)["item_vectors:rows"]) <= set(items)
    for user in ("newcomer", "u0007", "u0010"):
        assert Retriever(loaded).recommend(user) == Retriever(new).recommend(user)


def test_a_stream_is_taken_in_time_order(start, tmp_path, monkeypatch):
    (old, recipe), steps, build = start, [], StreamBatches._build

    def recording(self, rng, windows, order):
        spans = zip(windows.first_target, windows.last_target, strict=True)
        steps.append(np.concatenate([self.dataset.events.times[a:b] for a, b in spans]))
        return build(self, rng, windows, order)

    monkeypatch.setattr(StreamBatches, "_build", recording)
    new_day(tmp_path / "day.csv", users=150)
    update_incremental(old, tables(old, tmp_path / "day.csv"), recipe, CONFIG.update)
    assert len(steps) == 4 and sum(map(len, steps)) > 440
    assert all(a.max() <= b.min() for a, b in pairwise(steps))


def test_a_full_update_starts_from_the_last_full_model(start, tmp_path):
    (old, recipe), path = start, tmp_path / "day.csv"
    new_day(path, extra=[("newcomer", "novelty")])
    between = update_incremental(old, tables(old, path), recipe, CONFIG.update).release
    between = replace(between, patches=old)
    direct, after = (
        update_full(release, tables(release, path), recipe, CONFIG.update)
        for release in (old, between)
    )
    assert (direct.report["new_events"], after.report["new_events"]) == (181, 0)
    assert 150 < after.report["trained_on"] == direct.report["trained_on"] <= 181
    for name, tensor in weights(direct.release).items():
        assert tensor.equal(weights(after.release)[name]), name
        assert 0 < (tensor[: len(weights(old)[name])] - weights(old)[name]).abs().max() < 0.05, name
    histories = [updated.release.data.histories for updated in (direct, after)]
    assert np.array_equal(*(h.items for h in histories))


def test_a_full_update_grows_a_vocabulary_and_keeps_its_rows(start, tmp_path):
    (old, recipe), path = start, tmp_path / "day.csv"
    new_day(path, extra=[("u0007", "new0")])
    header = ["item_id", "title", "category", "brand", "styles", "price", "listed", "picture"]
    rows = [
        [f"new{n}", "Eco drone", "drones", "brand-1", "eco", 9, "2025-03-05", ""] for n in range(2)
    ]
    items = str(write_rows(tmp_path / "items.csv", [header, *rows]))
    still = config_of({"update.full_learning_rate": 1e-9}).update
    new = update_full(old, tables(old, path, items=items), recipe, still).release
    assert new.data.items.features.fields[1].vocabulary[-1] == "drones"
    assert new.item_vectors[:1200, :-1] == pytest.approx(old.item_vectors[:, :-1], abs=1e-4)
    assert Retriever(new).recommend("u0010", where={"category": "drones"}).items != []


def test_the_gate_refuses_an_update_that_wrecks_the_model(start, tmp_path):
    (old, recipe), path = start, tmp_path / "day.csv"
    new_day(path, users=600)
    passed = update_full(old, tables(old, path), recipe, CONFIG.update).report
    assert set(passed["gate"]) == {
        "held-out new events",
        "earlier events",
        "new events, trending and what is served",
    }
    assert passed["trained_on"] < 0.95 * passed["new_events"]
    reckless = config_of({"update.full_learning_rate": 1.0}).update
    with pytest.raises(UpdateRefused, match="fails the gate"):
        update_full(old, tables(old, path), recipe, reckless)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("order", [{}, {"file_order_is_time": True}, {"time_column": "timestamp"}])
def test_updates_suit_every_kind_of_log(tmp_path, order, repeats):
    log, data = random_log(), order | {"repeats": repeats}
    write_rows(tmp_path / "log.csv", log)
    path = write_rows(
        tmp_path / "day.csv", [log[0], *([u, f"x{u}", log[-1][2] + 1] for u in ("u1", "u2", "v"))]
    )
    config = config_of({"data": {"name": "files", "interactions": "log.csv", **data}})
    old, recipe = trained_release(from_files(tmp_path, **data).dataset)
    read = tables(old, path, config)
    for updated in (
        update_incremental(old, read, recipe, config.update),
        update_full(old, read, recipe, config.update),
    ):
        known = updated.release.data
        assert updated.report["trained_on"] == 3
        assert known.items.ids[known.histories.take(known.users.find(["u1"])).items[-1]] == "xu1"
