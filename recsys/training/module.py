"""The LightningModule: one step of a two-tower model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from recsys.models.towers import TwoTower
from recsys.training.batches.step import Cursor, Step
from recsys.training.checkpoint import Progress, load_checkpoint
from recsys.training.config import Recipe
from recsys.training.distributed import follow_leader, rank
from recsys.training.optimizer import RowAdamW
from recsys.training.scoring import batch_loss

USER_ID_SPEED = 6.0
"""A user's id is in about one step an epoch, and must grow to the size of the history's state."""


class RetrievalModule(pl.LightningModule):
    """The towers, their optimiser and the progress of their training."""

    def __init__(self, model: TwoTower, recipe: Recipe, tasks: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.model, self.recipe, self.progress = model, recipe, Progress()
        self.tasks = nn.ModuleList(tasks)
        self.heads = dict(self.tasks.named_parameters("tasks"))
        """Trained beside the model, and left out of it."""
        train = recipe.train
        speeds = {"users.profile.ids.weight": USER_ID_SPEED} if model.users.history else {}
        self.optimizer = RowAdamW(
            model, train.learning_rate, train.weight_decay, self.heads, speeds
        )

    def live_tensors(self) -> dict[str, Tensor]:
        """The weights and the optimiser's state, by name. They are not copies."""
        return self.model.state_dict() | self.heads | self.optimizer.tensors()

    def resume(self, checkpoint: Path | None) -> None:
        """Load the checkpoint if it exists. Only the first process has one, so others copy it."""
        if checkpoint and checkpoint.exists():
            self.progress = load_checkpoint(checkpoint, self.live_tensors())
        cursor = torch.tensor(self.progress.cursor)
        follow_leader([cursor, *self.live_tensors().values()])
        self.progress.cursor = Cursor(*cursor.tolist())

    def configure_optimizers(self) -> RowAdamW:
        return self.optimizer

    def transfer_batch_to_device(self, batch: Step, device: torch.device, _: int) -> Any:
        # It was built there.
        return batch

    def training_step(self, step: Step) -> Tensor:
        # Seeding each step spares a checkpoint the generators' states.
        generator = torch.default_generator
        if self.device.type == "cuda":
            generator = torch.cuda.default_generators[self.device.index]
        generator.manual_seed(step.seed + rank())
        self.optimizer.set_learning_rate(step.learning_rate)

        loss = batch_loss(self.model, step.batch, self.recipe)
        for place, task in enumerate(self.tasks):
            loss = loss + task(self.model, np.random.default_rng([step.seed, place]))
        return loss
