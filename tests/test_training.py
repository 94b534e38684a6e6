from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import config_of, random_dataset, table
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import CSVLogger

from recsys.common.errors import ConfigError, TrainingError
from recsys.data.dataset import Part
from recsys.evaluation.evaluate import measure_model
from recsys.models import fields
from recsys.objectives.losses import Loss
from recsys.training import validation
from recsys.training.defaults import resolve
from recsys.training.fit import fit
from recsys.training.module import USER_ID_SPEED, RetrievalModule
from recsys.training.optimizer import BETAS, RowAdamW
from recsys.training.preparation import initial_model

LOSSES = ["softmax", "triplet_hinge", "triplet_logistic", "pointwise"]


def weights(dataset, values=None, **options):
    model = fit(dataset, config_of(values).recipe, **options).model
    return torch.cat([tensor.flatten().cpu() for tensor in model.state_dict().values()])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", ["attention", "pooling", "dssm"])
@pytest.mark.parametrize("in_batch", [0, 0.5])
def test_every_loss_learns_with_every_encoder_and_mix(demo, loss, model, in_batch):
    values = {"loss.name": loss, "model.name": model, "negatives.in_batch": in_batch}
    config = config_of(values | {"train.monitor": "recall@50"})
    curves = fit(demo, config.recipe).curves
    assert curves[-1]["loss"] < curves[0]["loss"]
    # Chance is 0.04, and popularity about 0.25.
    assert curves[-1]["recall@50"] > 0.3


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("negatives", ["uniform", "popularity", "in_batch"])
@pytest.mark.parametrize("split", ["time", "random"])
def test_tiny_data_in_which_a_user_has_seen_everything(tmp_path, loss, negatives, split):
    dataset = random_dataset(tmp_path, split=split, repeats=split == "time")
    assert len(set(dataset.events.take(dataset.users.find(["u1"])).items)) == 30
    values = {"loss.name": loss, "negatives.name": negatives, "train.precision": "bfloat16"}
    assert weights(dataset, values | {"train.resample": 0.5}).isfinite().all()


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"loss.log_q": False},
        {"loss.temperature": 0.5},
        {"negatives.exponent": 0.1},
        {"negatives.in_batch": 1},
        {"train.resample": 0.5},
        {"train.weight_decay": 0.5},
        {"model.id_dropout": 0.5},
        {"model.dropout": 0},
    ],
    ids=str,
)
def test_an_option_changes_the_weights_and_a_rerun_does_not(tmp_path, change):
    dataset, base = random_dataset(tmp_path), {"negatives.count": 8, "train.device": "cpu"}
    assert weights(dataset, base).equal(weights(dataset, base))
    assert not weights(dataset, base).equal(weights(dataset, base | change))


def test_held_out_events_do_not_reach_the_weights(demo):
    other = deepcopy(demo)
    held = np.setdiff1d(np.arange(len(demo.weights)), demo.events_in(Part.TRAIN))
    other.events.items[held] = np.random.default_rng(0).permutation(demo.events.items[held])
    values = {"train.epochs": 1, "train.device": "cpu"}
    assert weights(demo, values).equal(weights(other, values))


@pytest.mark.parametrize(("few", "expected"), [(500, 3), (0, 1)])
def test_with_few_users_a_later_epoch_wins_a_near_tie(tmp_path, monkeypatch, few, expected):
    figures = iter([0.31, 0.29, 0.30, 0.1])
    monkeypatch.setattr(validation, "FEW_USERS", few)
    monkeypatch.setattr(validation.Validator, "__call__", lambda *_: {"ndcg@10": next(figures)})
    recipe = config_of({"train.epochs": 4}).recipe
    assert fit(random_dataset(tmp_path), recipe).best_epoch == expected


def test_the_best_epoch_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "FEW_USERS", 0)
    dataset = random_dataset(tmp_path)
    config = config_of({"train.epochs": 12, "train.batch_size": 32, "train.learning_rate": 0.05})
    trained = fit(dataset, config.recipe)
    figures = [row["ndcg@10"] for row in trained.curves]
    assert figures[trained.best_epoch - 1] == max(figures) > figures[-1]
    found = measure_model(trained.model, dataset, Part.VALIDATION, config.evaluate)
    assert found.overall["ndcg@10"] == pytest.approx(max(figures))


class Killed(Exception):
    pass


@pytest.mark.parametrize("split", ["time", "random"])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, split, monkeypatch):
    dataset = random_dataset(tmp_path, split=split)
    values = {"train.batch_size": 32, "train.checkpoint_seconds": 0, "train.device": "cpu"}
    expected, checkpoint = weights(dataset, values), tmp_path / "checkpoint"
    step, calls = RowAdamW.step, []

    def dying(self, closure):
        calls.append(0)
        if len(calls) % 4 == 0:
            raise Killed
        return step(self, closure)

    monkeypatch.setattr(RowAdamW, "step", dying)
    for attempts in range(20):
        try:
            assert weights(dataset, values, checkpoint=checkpoint).equal(expected)
            break
        except Killed:
            assert attempts < 19
    assert attempts >= 2


class NotANumber(Loss):
    def __call__(self, scores):
        return scores.positive * float("nan")


class OnlyAttraction(Loss):
    def __call__(self, scores):
        return -scores.positive


@pytest.mark.parametrize(
    ("loss", "message"), [(NotANumber, "became nan"), (OnlyAttraction, "collapsed")]
)
def test_a_run_gone_wrong_stops_with_its_cause(demo, loss, message):
    values = {"train.epochs": 8, "train.learning_rate": 0.1, "model.dropout": 0}
    with pytest.raises(TrainingError, match=message):
        fit(demo, replace(config_of(values).recipe, loss=loss()))


@pytest.mark.parametrize(
    ("values", "message"),
    [({"model.name": "attention"}, "no order"), ({"model.trend": True}, "future")],
)
def test_a_model_that_does_not_suit_the_data_is_refused(tmp_path, values, message):
    with pytest.raises(ConfigError, match=message):
        weights(random_dataset(tmp_path, split="random"), values)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_optimiser_is_adamw_on_the_rows_in_a_step(sparse):
    torch.manual_seed(0)
    ours, theirs = torch.nn.Embedding(6, 4, sparse=sparse), torch.nn.Embedding(6, 4)
    start = ours.weight.detach().copy_(theirs.weight.detach()).clone()
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, BETAS, weight_decay=0.2)
    for rows, optimizer in [(ours, RowAdamW(ours, 0.1, 0.2)), (theirs, reference)]:
        for _ in range(5):
            optimizer.zero_grad()
            rows(torch.tensor([0, 2, 2, 1])).sin().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.weight[:3], theirs.weight[:3])
    torch.testing.assert_close(ours.weight[3:], start[3:] if sparse else theirs.weight[3:])


def test_large_tables_train_with_sparse_gradients(demo, monkeypatch):
    monkeypatch.setattr(fields, "SPARSE_ABOVE", 40)
    trained = fit(demo, config_of({"train.monitor": "recall@50", "model.user_id": True}).recipe)
    assert trained.model.items.fields.ids.sparse and trained.model.items.fields.tokens.sparse
    assert trained.curves[-1]["recall@50"] > 0.3


@pytest.mark.parametrize(("model", "speed"), [("pooling", USER_ID_SPEED), ("dssm", 1)])
def test_a_user_id_beside_a_history_learns_faster(demo, model, speed):
    recipe = resolve(config_of({"model.name": model, "model.user_id": True}).recipe, demo)
    module = RetrievalModule(initial_model(demo, recipe), recipe)
    tables = [module.model.users.profile.ids.weight, module.model.items.fields.ids.weight]
    before = [table.detach().clone() for table in tables]
    sum(table.sum() for table in tables).backward()
    module.optimizer.step()
    users, items = ((old - new).mean().item() for old, new in zip(before, tables, strict=True))
    assert users / items == pytest.approx(speed, rel=1e-3)


def test_lightnings_own_callbacks_and_loggers_work(tmp_path):
    dataset, recipe = random_dataset(tmp_path), config_of({"train.epochs": 9}).recipe
    stopping = EarlyStopping("ndcg@10", mode="max", min_delta=1, patience=2)
    trained = fit(dataset, recipe, callbacks=[stopping], loggers=[CSVLogger(tmp_path)])
    rows = table(next(tmp_path.rglob("metrics.csv")).read_text())
    assert [row["epoch"] for row in trained.curves] == [1, 2, 3]
    logged = [float(row["ndcg@10"]) for row in rows]
    assert logged == pytest.approx([row["ndcg@10"] for row in trained.curves])
