"""What happens between steps: the progress bar, validation, the best epoch and checkpoints."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from tqdm import tqdm

from recsys.errors import TrainingError
from recsys.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from recsys.training.distributed import follow_leader
from recsys.training.module import RetrievalModule
from recsys.training.step import Cursor, Step
from recsys.training.validation import Validator, refuse_collapse

logger = logging.getLogger(__name__)
Row = dict[str, float]
COLLAPSE_PATIENCE = 3
"""Epochs. Vectors often bunch early on, while they learn popularity, and then spread."""
READ_EVERY = 16
"""Steps. Reading a loss waits for the GPU, which then idles while the next step is planned."""


class Supervisor(pl.Callback):
    """The trainer sees a whole run as one stream of steps, so that it resumes at any of them."""

    def __init__(
        self,
        module: RetrievalModule,
        validate: Validator | None,
        checkpoint: Path | None,
        on_epoch: Callable[[Row], None] | None,
    ) -> None:
        self._module, self._config = module, module.recipe.train
        self._validate, self._checkpoint, self._on_epoch = validate, checkpoint, on_epoch
        self.progress = Progress()
        self._unread: list[Tensor] = []
        if checkpoint and checkpoint.exists():
            self.progress = load_checkpoint(checkpoint, self._live())
        # Only the first process keeps a checkpoint, as nodes may share no disk.
        cursor = torch.tensor(self.progress.cursor)
        follow_leader([cursor, *self._live().values()])
        self.progress.cursor = Cursor(*cursor.tolist())
        self._save_at = time.monotonic() + self._config.checkpoint_seconds
        self._bar = tqdm(
            total=1.0,
            bar_format="training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if logger.isEnabledFor(logging.INFO) else True,
        )

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, step: Step, _: int
    ) -> None:
        self._unread.append(trainer.strategy.reduce(outputs["loss"]))
        self.progress.cursor = step.following
        self._bar.update(step.progress - self._bar.n)
        if len(self._unread) == READ_EVERY:
            self._read_losses(step)
        if step.following.step == 0:
            self._end_epoch(step)
        if self._checkpoint and (start := time.monotonic()) >= self._save_at:
            self._read_losses(step)
            save_checkpoint(self._checkpoint, self.progress, self._live())
            # A large model is saved less often, so that saving stays a small part of the time.
            wait = self._config.checkpoint_seconds * max(1, time.monotonic() - start)
            self._save_at = time.monotonic() + wait

    def close(self) -> None:
        self._bar.close()

    def _read_losses(self, step: Step) -> None:
        losses, self._unread = [loss.item() for loss in self._unread], []
        if not math.isfinite(total := sum(losses)):
            raise TrainingError(
                f"The loss became {total} at {step.progress:.0%} of training. Lower "
                "train.learning_rate, or soften the loss's temperature or scale."
            )
        self.progress.losses += losses

    def _end_epoch(self, step: Step) -> None:
        self._read_losses(step)
        progress, model = self.progress, self._module.model
        row: Row = {
            "epoch": step.following.epoch,
            "loss": sum(progress.losses) / len(progress.losses),
            "learning_rate": step.learning_rate,
            **(self._validate(model.eval()) if self._validate else {}),
        }
        model.train()
        progress.losses = []
        progress.curves.append(row)
        if row["epoch"] >= min(COLLAPSE_PATIENCE, self._config.epochs):
            refuse_collapse(progress.curves[-COLLAPSE_PATIENCE:])
        monitor = self._config.monitor
        highest = max(earlier.get(monitor, 0) for earlier in progress.curves)
        if not self._validate or row[monitor] >= highest - self._validate.noise(highest):
            progress.best_epoch = step.following.epoch
            weights = model.state_dict().items()
            progress.best = {name: tensor.to("cpu", copy=True) for name, tensor in weights}
        self._bar.clear()
        figure = f"  validation {monitor} {row[monitor]:.4f}" if monitor in row else ""
        logger.info(
            "epoch %d/%d  loss %.4f%s", row["epoch"], self._config.epochs, row["loss"], figure
        )
        if self._on_epoch:
            self._on_epoch(row)

    def _live(self) -> dict[str, Tensor]:
        module = self._module
        return module.model.state_dict() | module.heads | module.optimizer.tensors()
