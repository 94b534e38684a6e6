"""Bringing selected weights up to a later cutoff, at a fraction of the cost of training again."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from recsys.data.dataset import Dataset
from recsys.objectives.hard import without_own
from recsys.releases.config import ReleaseConfig
from recsys.training.auxiliary import contrast_tasks
from recsys.training.batches.builder import Batches
from recsys.training.batches.windows import Windows
from recsys.training.fit import fit, run
from recsys.training.growth import grown
from recsys.training.hardware import device_of, set_up_cpu
from recsys.training.module import RetrievalModule
from recsys.training.preparation import trend_table, weighted
from recsys.training.side_models.finishing import finish
from recsys.training.trained import Trained

BATCH_SHARE = 0.3
"""Of the first training's batch size, as a few new events must still make enough steps."""
EXTRA_RECENCY = 6.0
"""Added to `train.recency`, as the weights know the older events already."""


@dataclass
class RefitBatches(Batches):
    """Every window with a new target, and a sample of the others against forgetting."""

    first_new: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[users] the first event that the weights have not been trained on."""
    replay: float = 1.0
    """About how many targets the sample has for each new one."""

    def chosen(self, rng: np.random.Generator, windows: Windows) -> Windows:
        first_new = self.first_new[windows.users]
        sizes = windows.last_target - windows.first_target
        new = (windows.last_target - np.maximum(windows.first_target, first_new)).clip(0)
        if not self.dataset.traits.ordered:
            # Events are shuffled, so any window of a user may hold the new ones.
            new = np.where(self._stops[windows.users] > first_new, np.maximum(new, 1), 0)
        totals = np.append(0, np.cumsum(self.dataset.weights, dtype=float))
        weights = (totals[windows.last_target] - totals[windows.first_target]) * (new == 0)
        chances = weights / sizes * self.replay * new.sum() / max(weights.sum(), 1e-9)
        return windows.take(np.flatnonzero((new > 0) | (rng.random(len(windows)) < chances)))


def refit(
    earlier: Trained,
    first_new: np.ndarray,
    dataset: Dataset,
    config: ReleaseConfig,
    hard: np.ndarray | None = None,
    checkpoint: Path | None = None,
) -> Trained:
    """Return weights that know all the training events of `dataset`.

    `earlier` was trained on each user's events before the [users] `first_new`.
    """
    recipe, train = earlier.recipe, earlier.recipe.train
    hard = None if hard is None else without_own(hard, dataset)
    if config.refit_from == "scratch":
        train = train.model_copy(update={"epochs": earlier.best_epoch})
        return fit(dataset.without_validation(), replace(recipe, train=train), checkpoint, hard)
    set_up_cpu(train)
    changes = {
        "epochs": config.refit_epochs,
        "learning_rate": train.learning_rate * config.refit_rate,
        "recency": train.recency and train.recency + EXTRA_RECENCY,
        "batch_size": max(round(train.batch_size * BATCH_SHARE), min(train.batch_size, 128)),
    }
    shorter = replace(recipe, train=train.model_copy(update=changes))
    torch.manual_seed(recipe.seed)
    state = {name: tensor.cpu().numpy() for name, tensor in earlier.optimizer.items()}
    model, state = grown(earlier.model, state, dataset)
    device = device_of(train)
    tasks = [task.to(device) for task in contrast_tasks(dataset, recipe)]
    module = RetrievalModule(model.to(device), shorter, tasks)
    for name, tensor in module.optimizer.tensors().items():
        tensor.copy_(torch.from_numpy(state[name]))
    batches = RefitBatches(
        *(weighted(dataset, shorter.train), shorter, trend_table(dataset, recipe), hard),
        device=device,
        first_new=first_new,
        replay=config.replay,
    )
    trained = run(module, batches, checkpoint=checkpoint)
    finish(trained.model, dataset, recipe)
    return replace(trained, model=trained.model.cpu(), recipe=recipe, best_epoch=earlier.best_epoch)
