"""The LightningModule: one step of a two-tower model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from recsys.models.encoder import USER_IDS
from recsys.models.towers import TwoTower
from recsys.training.batches.step import Step
from recsys.training.checkpoint import Progress, load_checkpoint
from recsys.training.config import Recipe
from recsys.training.distributed import follow_leader, rank
from recsys.training.optimizer import RowAdamW
from recsys.training.scoring import batch_loss
from recsys.training.shards import sharded_tables, table_of

USER_ID_SPEED = 6.0
"""A user's id is in about one step an epoch, and must grow to the size of the history's state."""


class RetrievalModule(pl.LightningModule):
    """The towers, their optimiser and the progress of their training."""

    def __init__(
        self,
        model: TwoTower,
        recipe: Recipe,
        tasks: Sequence[nn.Module] = (),
        state: Mapping[str, Tensor] = {},
    ) -> None:
        """The optimiser carries on from `state`, and changes its tensors."""
        super().__init__()
        self.model, self.recipe, self.progress = model, recipe, Progress()
        self.tasks = nn.ModuleList(tasks)
        self.heads = dict(self.tasks.named_parameters("tasks"))
        """Trained beside the model, and left out of it."""
        self.tables = sharded_tables(model)
        self._ddp_params_and_buffers_to_ignore = [f"model.{name}" for name in self.tables]
        train = recipe.train
        speeds = {USER_IDS: USER_ID_SPEED} if model.users.history else {}
        self.optimizer = RowAdamW(
            model, train.learning_rate, train.weight_decay, self.heads, speeds, state
        )

    def live_tensors(self) -> dict[str, Tensor]:
        """The weights and the optimiser's state, by name. They are not copies."""
        return self.model.state_dict() | self.heads | self.optimizer.tensors()

    def resume(self, checkpoint: Path | None) -> None:
        """Load the checkpoint if it exists. Only the first process has one, so others copy it."""
        live = self.live_tensors()
        self.progress = load_checkpoint(checkpoint, live, self.tables)
        best = self.progress.best if self.tables else {}
        for tensors in (live, best):
            follow_leader(t for name, t in tensors.items() if not table_of(self.tables, name, t))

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
