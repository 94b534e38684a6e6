"""Training a model on a dataset. Stages, sweeps, ablations and updates all come through here."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import distributed, nn

from recsys.common.errors import ConfigError
from recsys.data.dataset import Dataset, Part
from recsys.models.fields import tables_left_empty
from recsys.training.auxiliary import contrast_tasks
from recsys.training.batches.builder import Batches
from recsys.training.batches.step import Step
from recsys.training.callbacks import Checkpoints, LossCurve, ProgressLines, Validation
from recsys.training.checkpoint import Progress
from recsys.training.config import Recipe
from recsys.training.defaults import resolve
from recsys.training.distributed import rank, ranks
from recsys.training.hardware import device_of, set_up_cpu, uses_bfloat16
from recsys.training.module import RetrievalModule
from recsys.training.preparation import initial_model, trend_table, weighted
from recsys.training.shards import shard
from recsys.training.side_models.finishing import finish
from recsys.training.trained import Trained
from recsys.training.validation import Validator


def fit(
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Path | None = None,
    hard: np.ndarray | None = None,
    callbacks: Sequence[pl.Callback] = (),
    loggers: Sequence[Logger] = (),
) -> Trained:
    """Train the towers from random weights, or resume from `checkpoint` if that file exists.

    Each epoch logs `loss` and the validation metrics, such as `ndcg@10`, for Lightning's
    `callbacks` and `loggers`. The weights of the best epoch are kept, or with no validation
    events those of the last. `hard` is from `recsys.funnel.negatives.hard_negatives`.
    """
    recipe = resolve(recipe, dataset)
    if recipe.negatives.hard_shares and hard is None:
        raise ConfigError(
            "Hard negatives are on: pass `fit` the result of `funnel.negatives.hard_negatives`."
        )
    set_up_cpu(recipe.train)
    device = device_of(recipe.train)
    is_sharded = recipe.train.shard and ranks() > 1
    with tables_left_empty() if is_sharded else nullcontext():
        model = initial_model(dataset, recipe.towers_only())
    if is_sharded:
        shard(model, dataset, device)
    model.to(device)
    module = RetrievalModule(
        model, recipe, [task.to(device) for task in contrast_tasks(dataset, recipe)]
    )
    has_validation = (dataset.bounds[:, Part.TEST] > dataset.bounds[:, Part.VALIDATION]).any()
    validates = has_validation and (is_sharded or rank() == 0)
    validator = Validator(dataset, recipe.train) if validates else None
    trends = trend_table(dataset, recipe)
    batches = Batches(
        weighted(dataset, recipe.train),
        recipe,
        trends,
        hard,
        rank=rank(),
        ranks=ranks(),
        device=device,
    )
    trained = run(module, batches, validator, checkpoint, callbacks, loggers)
    finish(trained.model, dataset, recipe)
    return trained


def run(
    module: RetrievalModule,
    batches: Batches,
    validator: Validator | None = None,
    checkpoint: Path | None = None,
    callbacks: Sequence[pl.Callback] = (),
    loggers: Sequence[Logger] = (),
) -> Trained:
    """Take a module through all its epochs with a Lightning trainer."""
    config, device = module.recipe.train, device_of(module.recipe.train)
    module.resume(checkpoint)
    progress, losses = module.progress, LossCurve(module)
    own = [losses, Validation(module, validator)]
    own += (
        [Checkpoints(module, losses, checkpoint)]
        if checkpoint and (module.tables or not rank())
        else []
    )
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings(), closing(ProgressLines(module)) as lines:
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = pl.Trainer(
            accelerator=device.type,
            **_devices(module),
            precision="bf16-mixed" if uses_bfloat16(config) else "32-true",
            max_epochs=config.epochs,
            callbacks=[*own, lines, *callbacks],
            logger=list(loggers) or False,
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        epochs: Any = trainer.fit_loop.epoch_progress.current
        epochs.processed = epochs.completed = progress.cursor.epoch
        if progress.cursor.epoch < config.epochs:
            try:
                trainer.fit(module.train(), _Epochs(batches, progress))
            except SIGTERMException:
                # Lightning's own exit has the code 0, which DVC would take for success.
                raise SystemExit(128 + signal.SIGTERM) from None
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM)
    model = module.model.to(device).eval()
    if progress.best:
        model.load_state_dict(progress.best)
        progress.best.clear()
    return Trained(
        model, module.recipe, progress.curves, progress.best_epoch, module.optimizer.tensors()
    )


@dataclass
class _Epochs:
    """The data loader. Each pass gives what is left of the current epoch."""

    batches: Batches
    progress: Progress

    def __iter__(self) -> Iterator[Step]:
        return self.batches.steps(self.progress.cursor)


def _devices(module: RetrievalModule) -> dict[str, Any]:
    if ranks() == 1:
        # Otherwise Lightning would take a SLURM job's tasks for its own processes.
        return {"devices": 1, "plugins": [LightningEnvironment()]}
    options: dict[str, Any] = {"broadcast_buffers": False}
    if any(isinstance(part, nn.Embedding) and part.sparse for part in module.modules()):
        # NCCL cannot add up sparse gradients.
        options["process_group"] = distributed.new_group(backend="gloo")
    config = module.recipe.train
    return {
        "devices": config.devices,
        "num_nodes": config.nodes,
        "plugins": [TorchElasticEnvironment()],
        "strategy": DDPStrategy(**options),
    }
