"""Training in several processes, which meet on loopback."""

import csv
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import cli, config_of, free_port, random_dataset, run, started, wait_for
from safetensors.torch import load_file

from recsys.project.params_file import write_values
from recsys.training.batches.builder import Batches, Cursor
from recsys.training.defaults import resolve
from recsys.training.preparation import initial_model, trend_table
from recsys.training.scoring import batch_loss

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
        "train._lead(Config.load(), train.Dataset.load(train.paths.DATA), None)"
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
