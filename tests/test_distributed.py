"""Training in several processes, which meet on loopback."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from helpers import (
    cli,
    config_of,
    free_port,
    from_files,
    random_dataset,
    random_log,
    run,
    shop_log,
    shop_project,
    started,
    table,
    wait_for,
    write_rows,
)
from safetensors import safe_open
from safetensors.torch import load_file

from recsys import Retriever
from recsys.project.params_file import write_values
from recsys.releases.release import Release
from recsys.training import shortlist, validation
from recsys.training.batches.builder import Batches, Cursor
from recsys.training.defaults import resolve
from recsys.training.preparation import initial_model, trend_table
from recsys.training.scoring import batch_loss
from recsys.training.validation import Validator

# Dropout's masks follow the shapes, and so differ with the number of devices.
SAME = {"model.dropout": 0, "negatives.in_batch": 0.5, "train.resample": 0.3, "train.epochs": 1}


@pytest.mark.parametrize("ranks", [2, 7])
@pytest.mark.parametrize("split", ["time", "random"])
def test_the_shards_of_a_step_average_to_its_gradient(tmp_path, ranks, split):
    dataset = random_dataset(tmp_path, split=split, repeats=True)
    values = SAME | {"train.batch_size": 40, "model.id_dropout": 0.3, "model.history_dropout": 0.2}
    recipe = resolve(config_of(values).recipe, dataset)
    model = initial_model(dataset, recipe)
    whole = Batches(dataset, recipe, trend_table(dataset, recipe))
    shards = [replace(whole, rank=rank, ranks=ranks).steps(Cursor()) for rank in range(ranks)]
    idle = 0
    for step, *parts in zip(whole.steps(Cursor()), *shards, strict=True):
        expected = batch_loss(model, step.batch, recipe)
        found = sum(batch_loss(model, part.batch, recipe) for part in parts) / ranks
        gradients = (torch.autograd.grad(loss, [*model.parameters()]) for loss in (found, expected))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
        assert (
            sum(p.batch.weights.count_nonzero() for p in parts)
            == step.batch.weights.count_nonzero()
        )
        idle += sum(not part.batch.weights.any() for part in parts)
    assert idle or ranks == 2


def result(project):
    with (project / "reports/curves.csv").open() as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    return torch.tensor(losses), load_file(project / "artifacts/model/model.safetensors")


def test_two_processes_train_what_one_does(project):
    write_values(project, SAME | {"train.item_contrast.weight": 0.1})
    cli("stage", "train")
    expected = result(project)
    write_values(project, {"train.devices": 2})
    assert run(project, "dvc", "repro", "train").count("epoch 1/1") == 1
    torch.testing.assert_close(result(project), expected, atol=2e-3, rtol=1e-3)


def test_two_nodes_resume_from_the_checkpoint_of_the_first(project, tmp_path):
    # Tables as small as these are made sparse, to send such gradients between the nodes.
    (project / "sparse.py").write_text(
        "from recsys.models import fields\nfrom recsys.objectives.losses import Softmax\n"
        "fields.SPARSE_ABOVE = 100\n"
    )
    write_values(project, SAME | {"train.checkpoint_seconds": 0})
    write_values(project, {"train.nodes": 2, "train.leader": f"127.0.0.1:{free_port()}"})
    (project / "configs/loss/softmax.yaml").write_text("_target_: sparse.Softmax\n")
    other = shutil.copytree(project, tmp_path / "other")
    shutil.rmtree(other / "artifacts/model")
    alone = (
        "from recsys.config import Config\nfrom recsys.stages import train\n"
        "config = Config.load()\ndataset = train.Dataset.load(train.paths.DATA)\n"
        "train._record(config, train._train(config, dataset, None, len), train.Tracker())"
    )
    run(project, sys.executable, "-c", alone)
    expected = result(project)
    with started(project, sys.executable, "-c", alone):
        wait_for(lambda: list(project.glob("artifacts/checkpoints/train/[!.]*")))
    with subprocess.Popen(["env", "NODE_RANK=1", "recsys", "stage", "train"], cwd=other) as second:
        try:
            assert "Resuming in epoch 1" in run(project, "recsys", "stage", "train")
            assert second.wait(60) == 0
        finally:
            second.terminate()
    assert not (other / "artifacts/model").exists()
    torch.testing.assert_close(result(project), expected, atol=2e-3, rtol=1e-3)


def test_shards_resume_and_give_the_release_that_whole_tables_do(tmp_path, monkeypatch):
    rows = shop_log(users=60)
    rows += [[f"late{n}", "novelty", rows[-1][2], "purchase"] for n in range(3)]
    values = SAME | {"train.epochs": 4, "model.user_id": True, "sources": ["popularity"]}
    monkeypatch.chdir(project := shop_project(tmp_path, rows, values))
    for stage in ("prepare", "train", "export"):
        cli("stage", stage)
    files = [f"artifacts/{folder}/model.safetensors" for folder in ("model", "snapshot", "export")]
    files.append("artifacts/export/optimizer.safetensors")
    expected = [{name: t.clone() for name, t in load_file(file).items()} for file in files]
    curves = table(Path("reports/curves.csv").read_text())

    write_values(project, {"train.devices": 2, "train.shard": True, "train.checkpoint_seconds": 0})
    with started(project, "recsys", "stage", "train") as process:
        wait_for(
            lambda: process.poll() or any(map(has_best, project.glob("*/checkpoints/train/[!.]*")))
        )
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    assert "Resuming in epoch" in run(project, "recsys", "stage", "train")
    cli("stage", "export")
    torch.testing.assert_close([*map(load_file, files)], expected, atol=5e-3, rtol=1e-3)
    for found, wanted in zip(table(Path("reports/curves.csv").read_text()), curves, strict=True):
        assert float(found["ndcg@10"]) == pytest.approx(float(wanted["ndcg@10"]), rel=0.02)
    assert len(Retriever.load("artifacts/export").recommend("u7").items) == 10


def has_best(checkpoint):
    with safe_open(checkpoint, "pt") as file:
        return "best:items.fields.ids.weight" in file.keys()  # noqa: SIM118


@pytest.mark.parametrize("repeats", [False, True])
def test_validation_from_a_shortlist_gives_the_figures_of_the_whole_catalogue(
    tmp_path, monkeypatch, repeats
):
    header, *rows = random_log(items=700, events=4000)
    write_rows(
        tmp_path / "log.csv", [header, *([f"u{n % 299}", *row[1:]] for n, row in enumerate(rows))]
    )
    dataset = from_files(tmp_path, time_column="timestamp", repeats=repeats).dataset
    recipe = resolve(
        config_of({"train.validation_users": 25, "train.monitor": "ndcg@5"}).recipe, dataset
    )
    model, validate = initial_model(dataset, recipe).eval(), Validator(dataset, recipe.train)
    data, queries = validate._data, validate._queries
    expected, lists = validate(model), Retriever(Release.build(model, data)).rank(queries, 6).items
    monkeypatch.setattr(validation, "SHORTLIST_ABOVE", 0)
    monkeypatch.setattr(shortlist, "ITEMS_AT_ONCE", 99)
    kept = shortlist.shortlist(model, data, queries, 6)
    assert np.isin(lists, kept).all() and len(kept) < len(data.items)
    assert validate(model) == pytest.approx(expected)
