"""The LightningModule: one step of a two-tower model."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from recsys.errors import TrainingError
from recsys.models.inference import to_device
from recsys.models.towers import TwoTower
from recsys.training.config import Recipe
from recsys.training.optimizer import RowAdamW
from recsys.training.scoring import score_batch
from recsys.training.step import Step


class RetrievalModule(pl.LightningModule):
    def __init__(self, model: TwoTower, recipe: Recipe) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.optimizer = RowAdamW(model, recipe.train.learning_rate, recipe.train.weight_decay)

    def configure_optimizers(self) -> RowAdamW:
        return self.optimizer

    def transfer_batch_to_device(self, batch: Step, device: torch.device, _: int) -> Any:
        batch.batch = to_device(batch.batch, device)
        return batch

    def training_step(self, step: Step) -> Tensor:
        # Seeding each step spares a checkpoint the generators' states.
        generator = torch.default_generator
        if self.device.type == "cuda":
            generator = torch.cuda.default_generators[self.device.index]
        generator.manual_seed(step.seed)
        for group in self.optimizer.param_groups:
            group["lr"] = step.learning_rate

        batch = step.batch
        items = self.model.items(batch.items)
        users = self.model.users(batch.users, items)
        losses = self.recipe.loss(score_batch(self.model, batch, self.recipe.loss, users, items))
        loss = (losses * batch.weights).sum()
        if not loss.isfinite():
            raise TrainingError(
                f"The loss became {loss.item()} at {step.progress:.0%} of training. Lower "
                "train.learning_rate, or soften the loss's temperature or scale."
            )
        return loss
