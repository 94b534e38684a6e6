"""Training a model on a dataset. Stages, sweeps, ablations and updates all come through here."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch

from recsys.data.dataset import Dataset, Part
from recsys.data.trends import HALF_LIVES, TrendTable
from recsys.errors import ConfigError
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower
from recsys.retrieval.versions import RECIPE
from recsys.storage import read_json
from recsys.training.batches import Batches
from recsys.training.config import Recipe, TrainConfig
from recsys.training.defaults import resolve
from recsys.training.module import RetrievalModule
from recsys.training.supervisor import Row, Supervisor
from recsys.training.trained import Trained, stored_recipe
from recsys.training.validation import Validator


def fit(
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Path | None = None,
    on_epoch: Callable[[Row], None] | None = None,
) -> Trained:
    """Train from random weights, or resume from `checkpoint` if that file exists.

    `on_epoch` gets each epoch's row of the curves, and may raise to stop the run. With no
    validation events, the last epoch is kept.
    """
    recipe = resolve(recipe, dataset)
    torch.set_num_threads(recipe.train.threads)
    torch.manual_seed(recipe.seed)
    model = TwoTower(ModelSpec.of(recipe.model, dataset))
    trends = None
    if recipe.model.trend:
        events = dataset.before(Part.VALIDATION)
        nothing_yet = np.zeros((len(dataset.items), len(HALF_LIVES)), dtype=np.float32)
        trained_items = int(np.count_nonzero(dataset.train_counts))
        trends = TrendTable.build(
            events, HALF_LIVES * len(events.items), nothing_yet, trained_items
        )
    module = RetrievalModule(model.to(device_of(recipe.train)), recipe)
    has_validation = (dataset.bounds[:, Part.TEST] > dataset.bounds[:, Part.VALIDATION]).any()
    validator = Validator(dataset, recipe.train) if has_validation else None
    supervisor = Supervisor(module, validator, checkpoint, on_epoch)
    return run(module, Batches(dataset, recipe, trends), supervisor)


def refit(dataset: Dataset, earlier: Path, checkpoint: Path | None = None) -> Trained:
    """Train afresh with the recipe of the model in `earlier`, up to its best epoch."""
    recipe = stored_recipe(earlier)
    train = recipe.train.model_copy(update={"epochs": read_json(earlier / RECIPE)["best_epoch"]})
    return fit(dataset, replace(recipe, train=train), checkpoint)


def run(module: RetrievalModule, batches: Batches, supervisor: Supervisor) -> Trained:
    config, progress = module.recipe.train, supervisor.progress
    device = device_of(config)
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=1,
            precision="bf16-mixed" if uses_bfloat16(config) else "32-true",
            max_epochs=1,
            callbacks=[supervisor],
            barebones=True,
        )
        try:
            if progress.cursor.epoch < config.epochs:
                trainer.fit(module.train(), batches.steps(progress.cursor))
        finally:
            supervisor.close()
    model = module.model.to(device).eval()
    model.load_state_dict(progress.best)
    return Trained(
        model, module.recipe, progress.curves, progress.best_epoch, module.optimizer.tensors()
    )


def device_of(config: TrainConfig) -> torch.device:
    has_gpu = config.device != "cpu" and torch.cuda.is_available()
    if config.device == "cuda" and not has_gpu:
        raise ConfigError("train.device is 'cuda', but PyTorch finds no GPU. Use 'auto' or 'cpu'.")
    return torch.device("cuda" if has_gpu else "cpu")


def uses_bfloat16(config: TrainConfig) -> bool:
    if config.precision != "auto":
        return config.precision == "bfloat16"
    if device_of(config).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
