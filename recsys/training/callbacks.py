"""What happens between steps, as Lightning callbacks. They share the module's `progress`."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from tqdm import tqdm

from recsys.common.errors import TrainingError
from recsys.training.batches.step import Step
from recsys.training.checkpoint import save_checkpoint
from recsys.training.distributed import from_each
from recsys.training.module import RetrievalModule
from recsys.training.validation import Validator, refuse_collapse

logger = logging.getLogger(__name__)
Row = dict[str, float]
COLLAPSE_PATIENCE = 3
"""Epochs. Vectors often bunch early on, while they learn popularity, and then spread."""
READ_EVERY = 16
"""Steps. Reading a loss waits for the GPU, which then idles while the next step is planned."""


class LossCurve(pl.Callback):
    """Starts each epoch's row of the curves, and stops a run whose loss is no longer finite."""

    def __init__(self, module: RetrievalModule) -> None:
        self._progress = module.progress
        self._unread: list[Tensor] = []

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, step: Step, _: int
    ) -> None:
        progress = self._progress
        self._unread.append(outputs["loss"])
        progress.cursor = step.following
        if len(self._unread) == READ_EVERY or step.ends_epoch:
            self._read(trainer)
        if step.ends_epoch:
            loss, progress.losses = sum(progress.losses) / len(progress.losses), []
            row = {"epoch": step.following.epoch, "loss": loss, "learning_rate": step.learning_rate}
            progress.curves.append(row)

    def unread(self) -> list[float]:
        """Return this device's losses since the last reading."""
        return torch.stack(self._unread).tolist() if self._unread else []

    def _read(self, trainer: pl.Trainer) -> None:
        losses, self._unread = trainer.strategy.reduce(torch.stack(self._unread)).tolist(), []
        if not math.isfinite(total := sum(losses)):
            raise TrainingError(
                f"The loss became {total} in epoch {trainer.current_epoch + 1}. Lower "
                "train.learning_rate, or soften the loss's temperature or scale."
            )
        self._progress.losses += losses


class Validation(pl.Callback):
    """Scores the model after each epoch, logs the figures, and keeps the best epoch's weights."""

    def __init__(self, module: RetrievalModule, validate: Validator | None) -> None:
        self._module, self._validate = module, validate

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        progress, model, config = (
            self._module.progress,
            self._module.model,
            self._module.recipe.train,
        )
        if progress.cursor.step:
            return
        row = progress.curves[-1]
        progress.best_epoch = progress.best_epoch if self._validate else int(row["epoch"])
        if self._validate:
            row |= self._validate(model.eval())
            model.train()
            if row["epoch"] >= min(COLLAPSE_PATIENCE, config.epochs):
                refuse_collapse(progress.curves[-COLLAPSE_PATIENCE:])
            highest = max(earlier[config.monitor] for earlier in progress.curves)
            if row[config.monitor] >= highest - self._validate.noise(highest):
                # The last epoch's weights stay where they are, and need no copy.
                weights = model.state_dict().items() if row["epoch"] < config.epochs else ()
                progress.best.clear()
                progress.best |= {name: tensor.to("cpu", copy=True) for name, tensor in weights}
                progress.best_epoch = int(row["epoch"])
        module.log_dict({name: value for name, value in row.items() if name != "epoch"})


class Checkpoints(pl.Callback):
    """Saves the state from which a killed run resumes, every `train.checkpoint_seconds`."""

    def __init__(self, module: RetrievalModule, losses: LossCurve, path: Path) -> None:
        self._module, self._losses, self._path = module, losses, path
        self._due = time.monotonic() + module.recipe.train.checkpoint_seconds

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, step: Step, _: int
    ) -> None:
        # An epoch's last step is saved once it has been validated.
        if not step.ends_epoch:
            self._save_if_due()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._save_if_due()

    def _votes(self, own: bool) -> list[bool]:
        """The processes that hold shards write one file, so they must decide together."""
        return from_each(own) if self._module.tables else [own]

    def _save_if_due(self) -> None:
        start, tables = time.monotonic(), self._module.tables
        if any(self._votes(start >= self._due)):
            progress = self._module.progress
            progress = replace(progress, losses=progress.losses + self._losses.unread())
            if all(self._votes(math.isfinite(sum(progress.losses)))):
                save_checkpoint(self._path, progress, self._module.live_tensors(), tables)
            # A large model is saved less often, so that saving stays a small part of the time.
            seconds = self._module.recipe.train.checkpoint_seconds
            self._due = time.monotonic() + seconds * max(1, time.monotonic() - start)


class ProgressLines(pl.Callback):
    """Shows a bar on a terminal, and logs a line for each epoch."""

    def __init__(self, module: RetrievalModule) -> None:
        self._curves, self._config = module.progress.curves, module.recipe.train
        self._bar = tqdm(
            total=1.0,
            bar_format="training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if logger.isEnabledFor(logging.INFO) else True,
        )

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, step: Step, _: int
    ) -> None:
        self._bar.update(step.progress - self._bar.n)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._bar.clear()
        for row in self._curves[trainer.current_epoch :]:
            monitor, epochs = self._config.monitor, self._config.epochs
            figure = f"  validation {monitor} {row[monitor]:.4f}" if monitor in row else ""
            logger.info("epoch %d/%d  loss %.4f%s", row["epoch"], epochs, row["loss"], figure)

    def close(self) -> None:
        self._bar.close()


class EachEpoch(pl.Callback):
    """Calls a function with each epoch's row of the curves. It may raise to stop the run."""

    def __init__(self, function: Callable[[Row], None]) -> None:
        self._function = function

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._function(module.progress.curves[-1])
