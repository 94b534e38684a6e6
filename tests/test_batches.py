"""Seeded property tests: each batch agrees with a plain reading of the events."""

from collections import Counter

import numpy as np
import pytest
import torch
from helpers import config_of, random_dataset

from recsys.data.dataset import Part
from recsys.data.histories import Histories
from recsys.data.repeats import Repeats
from recsys.data.trends import TrendTable, trend_inputs
from recsys.models.fields import FieldInputs
from recsys.training.batches.builder import Batches, Cursor
from recsys.training.batches.inputs import BLANK_RATE
from recsys.training.batches.resident import Resident
from recsys.training.batches.windows import Windows
from recsys.training.defaults import resolve


def positions(dataset, length=5, **values):
    """For one epoch: (user, target, the items read, the masked items, the pool, the boosts)."""
    values |= {"model.max_length": length, "model.id_dropout": 0, "model.trend": False}
    values |= {"train.epochs": 1, "train.batch_size": 64, "negatives.count": 24}
    batches = Batches(dataset, resolve(config_of(values).recipe, dataset), None, blank_rate=0)
    item_of = {row: item for item, row in enumerate(dataset.items.id_rows)}
    user_of = {row: user for user, row in enumerate(dataset.users.id_rows)}
    for step in batches.steps(Cursor()):
        batch, width = step.batch, len(step.batch.negatives)
        items = np.array([item_of[row] for row in batch.items.id_rows.tolist()])
        pool = items[batch.negatives]
        read, places = batch.users.histories.items.flatten(), batch.users.histories.places.flatten()
        for p in torch.nonzero(batch.weights).flatten().tolist():
            slot, target = int(batch.users.slots[p]), items[batch.positives[p]]
            seen = items[read[slot - places[slot] : slot + 1].numpy()].tolist() if slot >= 0 else []
            cells = batch.repeat_cells[batch.repeat_cells // width == p] % width
            inputs = batch.repeat_inputs[batch.repeat_cells // width == p].tolist()
            boosts = {
                "positive" if c == width - 1 else pool[c]: row
                for c, row in zip(cells, inputs, strict=True)
            }
            user = user_of[int(batch.users.profiles.id_rows[batch.users.profile_of[p]])]
            masked = set(pool[batch.masked[batch.masked // width == p].numpy() % width])
            yield user, target, seen, masked, set(pool[batch.draws > 0]), boosts


def training_events(dataset, user):
    events = np.arange(*dataset.bounds[user, :2])
    return events, dataset.events.items[events], dataset.events.times[events]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("split", ["time", "leave_one_out"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_position_sees_its_past_and_masks_its_own_items(tmp_path, seed, split, repeats):
    dataset = random_dataset(tmp_path, seed, split, moments=25, repeats=repeats)
    found = list(positions(dataset))
    training = dataset.events_in(Part.TRAIN)
    targets = training[dataset.weights[training] > 0]
    expected = zip(dataset.events.owners[targets], dataset.events.items[targets], strict=True)
    assert Counter(position[:2] for position in found) == Counter(expected)

    for user, target, seen, masked, pool, boosts in found:
        events, items, times = training_events(dataset, user)
        clock = times if split == "time" else events
        readings = []
        for place in np.flatnonzero((items == target) & (dataset.weights[events] > 0)):
            past = items[clock < clock[place]].tolist()
            own = items[clock == clock[place] if repeats else clock <= clock[place]]
            counts = {item: past.count(item) for item in pool if item in past and repeats}
            counts |= {"positive": past.count(target)} if target in past and repeats else {}
            fits = past[len(past) - len(seen) :] == seen and bool(seen) == bool(past)
            readings += [(set(own) & pool, counts)] if fits else []
        boosted = {item: round(np.expm1(2 * row[0] + 2)) for item, row in boosts.items()}
        assert (masked, boosted) in readings
        assert len(seen) <= 5


def test_a_huge_basket_is_spread_over_steps():
    windows = Windows(
        *np.array([[0, 1, 2], [0, 9, 20], [2, 9, 21], [1, 9, 20], [8, 9, 22]])
    ).limited(3)
    assert (windows.users.tolist(), windows.stop.tolist()) == ([0, 0, 0, 2], [2, 2, 2, 21])
    assert (windows.first_target.tolist(), windows.last_target.tolist()) == (
        [1, 4, 7, 20],
        [4, 7, 8, 22],
    )


def test_without_order_a_target_is_predicted_from_other_items(tmp_path):
    dataset = random_dataset(tmp_path, split="random")
    found = list(positions(dataset, length=512))
    assert len(found) == np.count_nonzero(dataset.weights[dataset.events_in(Part.TRAIN)])
    for user, target, seen, masked, pool, _ in found:
        own = set(training_events(dataset, user)[1])
        assert set(seen) <= own - {target}
        assert masked == own & pool
    assert any(seen != sorted(seen) for _, _, seen, *_ in found)


def test_resampling_drops_head_positives(demo):
    def head_weight(exponent):
        recipe = resolve(
            config_of({"train.resample": exponent, "model.id_dropout": 0}).recipe, demo
        )
        head = demo.items.id_rows[np.argsort(-demo.train_counts)[:50]]
        batch = next(Batches(demo, recipe, None).steps(Cursor())).batch
        return batch.weights[np.isin(batch.items.id_rows[batch.positives], head)].sum()

    assert head_weight(1.0) < 0.5 * head_weight(0.0)


def test_repeat_inputs_count_and_date_the_latest_event():
    day = 86_400 * 10**9
    repeats = Repeats(
        Histories(np.array([0, 1, 5]), np.array([7, 7, 3, 7, 3]), {"times": np.arange(5) * day})
    )
    assert repeats.is_last.tolist() == [True, False, False, True, True]
    raw = np.expm1(2 * repeats.inputs(np.array([3]), np.array([5])) + 2)
    assert raw[0] == pytest.approx([2, 1, 1, 4], abs=1e-4)


def test_a_period_knows_only_earlier_events(tmp_path):
    events = random_dataset(tmp_path).before(Part.VALIDATION)
    nothing = np.zeros((30, 4), dtype=np.float32)
    table = TrendTable.build(events, np.array([1e12, 1e12, 1e12, 50]), nothing, 30)
    for period, start in enumerate(table.starts):
        people = np.unique(events.pairs[events.times < start])
        counts = np.bincount(people & 0xFFFFFFFF, minlength=30)
        assert table.inputs[:, period, 0] == pytest.approx(trend_inputs(counts), abs=0.01)
    assert (table.starts[table.period_of(events.times)] <= events.times).all()
    assert table.inputs[:, -1, 3].mean() < table.inputs[:, -1, 0].mean() - 1


def test_the_resident_tables_give_what_the_features_do(demo):
    items = np.random.default_rng(0).integers(len(demo.items), size=200)
    features, id_rows = demo.items.features, demo.items.id_rows[items]
    found = Resident(features, None, torch.device("cpu")).fields(items, id_rows)
    torch.testing.assert_close(found, FieldInputs.of(features.take(items), id_rows))


@pytest.mark.parametrize(("model", "share"), [("pooling", BLANK_RATE), ("dssm", 0)])
def test_a_user_id_is_hidden_only_beside_a_history(demo, model, share):
    values = {"model.name": model, "model.user_id": True, "model.id_dropout": 0}
    steps = Batches(demo, resolve(config_of(values).recipe, demo), None).steps(Cursor())
    id_rows = torch.cat([step.batch.users.profiles.id_rows for step in steps])
    assert (id_rows == 0).float().mean() == pytest.approx(share, abs=0.03)
