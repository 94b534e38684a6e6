"""Training a model on a dataset. Stages, sweeps, ablations and updates all come through here."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
from pytorch_lightning.strategies import DDPStrategy
from torch import distributed, nn

from recsys.data.dataset import Dataset, Part
from recsys.errors import ConfigError
from recsys.retrieval.versions import RECIPE
from recsys.storage import read_json
from recsys.training.auxiliary import contrast_tasks
from recsys.training.batches import Batches
from recsys.training.config import Recipe
from recsys.training.defaults import resolve
from recsys.training.distributed import rank, ranks
from recsys.training.finishing import finish
from recsys.training.hardware import device_of, set_up_cpu, uses_bfloat16
from recsys.training.module import RetrievalModule
from recsys.training.preparation import initial_model, trend_table
from recsys.training.supervisor import Row, Supervisor
from recsys.training.trained import Trained, stored_recipe
from recsys.training.validation import Validator


def fit(
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Path | None = None,
    on_epoch: Callable[[Row], None] | None = None,
    hard: np.ndarray | None = None,
) -> Trained:
    """Train from random weights, or resume from `checkpoint` if that file exists.

    `on_epoch` gets each epoch's row of the curves, and may raise to stop the run. With no
    validation events, the last epoch is kept. `hard` is from `recsys.funnel.negatives`.
    """
    recipe = resolve(recipe, dataset)
    if recipe.negatives.hard_shares and hard is None:
        raise ConfigError(
            "Hard negatives are on: pass `fit` the result of `funnel.negatives.hard_negatives`."
        )
    set_up_cpu(recipe.train)
    device = device_of(recipe.train)
    model = initial_model(dataset, recipe.towers_only()).to(device)
    module = RetrievalModule(
        model, recipe, [task.to(device) for task in contrast_tasks(dataset, recipe)]
    )
    has_validation = (dataset.bounds[:, Part.TEST] > dataset.bounds[:, Part.VALIDATION]).any()
    validator = Validator(dataset, recipe.train) if has_validation and rank() == 0 else None
    supervisor = Supervisor(module, validator, checkpoint, on_epoch)
    trends = trend_table(dataset, recipe)
    batches = Batches(dataset, recipe, trends, hard, rank=rank(), ranks=ranks(), device=device)
    trained = run(module, batches, supervisor)
    finish(trained.model, dataset, recipe)
    return trained


def refit(
    dataset: Dataset, earlier: Path, checkpoint: Path | None = None, hard: np.ndarray | None = None
) -> Trained:
    """Train afresh with the recipe of the model in `earlier`, up to its best epoch."""
    recipe = stored_recipe(earlier)
    train = recipe.train.model_copy(update={"epochs": read_json(earlier / RECIPE)["best_epoch"]})
    return fit(dataset, replace(recipe, train=train), checkpoint, hard=hard)


def run(module: RetrievalModule, batches: Batches, supervisor: Supervisor) -> Trained:
    config, progress = module.recipe.train, supervisor.progress
    device = device_of(config)
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = pl.Trainer(
            accelerator=device.type,
            **_devices(module),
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
    model.load_state_dict(progress.best or model.state_dict())
    return Trained(
        model, module.recipe, progress.curves, progress.best_epoch, module.optimizer.tensors()
    )


def _devices(module: RetrievalModule) -> dict[str, Any]:
    if ranks() == 1:
        return {"devices": 1}
    options: dict[str, Any] = {"broadcast_buffers": False}
    if any(isinstance(part, nn.Embedding) and part.sparse for part in module.modules()):
        # NCCL cannot add up sparse gradients.
        options["process_group"] = distributed.new_group(backend="gloo")
    config = module.recipe.train
    return {
        "devices": config.devices,
        "num_nodes": config.nodes,
        "strategy": DDPStrategy(**options),
    }
