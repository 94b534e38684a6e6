"""Bringing selected weights up to a later cutoff, at a fraction of the cost of training again."""

import gc
import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from recsys.common.logs import quiet
from recsys.data.dataset import MANY_EVENTS, Dataset, Part
from recsys.data.ragged import ranges
from recsys.objectives.hard import without_own
from recsys.releases.config import ReleaseConfig
from recsys.training.auxiliary import contrast_tasks
from recsys.training.batches.builder import Batches
from recsys.training.batches.windows import Windows
from recsys.training.distributed import rank, ranks
from recsys.training.fit import fit, run
from recsys.training.growth import grown
from recsys.training.hardware import device_of, set_up_cpu
from recsys.training.module import RetrievalModule
from recsys.training.preparation import trend_table, weighted
from recsys.training.shards import grow, sharded_tables
from recsys.training.side_models.finishing import finish
from recsys.training.trained import Trained

logger = logging.getLogger(__name__)
FEW_NEW = {"ordered": 0.02, "unordered": 0.15}
"""As shares of the events."""
BATCH_SHARE = 0.3
"""Of the first training's batch size, as a few new events must still make enough steps."""
EXTRA_RECENCY = 6.0
"""Added to `train.recency`, as the weights know the older events already."""
NEW_WEIGHT = 4.0
"""In its place, where events have an order and no common cutoff: a new one's weight in the loss."""


@dataclass
class RefitBatches(Batches):
    """Every window with a new target, and a sample of the others against forgetting."""

    first_new: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[users] the first event that the weights have not been trained on."""
    replay: float = 1.0
    """About how many targets the sample has for each new one."""
    trims: bool = False
    """Whether a window with new targets keeps only as many old ones, and reads the rest."""

    def chosen(self, rng: np.random.Generator, windows: Windows) -> Windows:
        first_new = self.first_new[windows.users]
        sizes = windows.last_target - windows.first_target
        new = (windows.last_target - np.maximum(windows.first_target, first_new)).clip(0)
        if not self.dataset.traits.ordered:
            # Events are shuffled, so any window of a user may hold the new ones.
            new = np.where(self._stops[windows.users] > first_new, np.maximum(new, 1), 0)
        elif self.trims:
            first = self.baskets.start_of((windows.last_target - 2 * new.clip(1)).clip(0))
            first = np.maximum(first * (new > 0), windows.first_target)
            windows = replace(windows, first_target=first)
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
    is_large = len(dataset.weights) > MANY_EVENTS
    new = ranges(first_new, dataset.bounds[:, Part.VALIDATION])
    # Where no time has passed, a few new events add less than a high learning rate undoes.
    few = FEW_NEW["ordered" if dataset.traits.ordered else "unordered"] * dataset.train_counts.sum()
    is_gentle = not dataset.traits.cutoffs and len(new) < few
    is_short = is_large or is_gentle
    config = config.fill(refit_epochs=1 if is_short else 2, refit_rate=0.1 if is_gentle else 0.5)
    smaller = max(round(train.batch_size * BATCH_SHARE), min(train.batch_size, 128))
    changes = {
        "epochs": config.refit_epochs,
        "learning_rate": train.learning_rate * config.refit_rate,
        "recency": train.recency and train.recency + EXTRA_RECENCY,
        "batch_size": train.batch_size if is_short else smaller,
    }
    shorter = replace(recipe, train=train.model_copy(update=changes))
    torch.manual_seed(recipe.seed)
    model, state = earlier.model, earlier.optimizer
    if is_sharded := bool(sharded_tables(model)):
        # The shards are trained on in place, as there may be no room for a copy.
        grow(model, dataset)
    else:
        model, arrays = grown(model, {name: t.cpu().numpy() for name, t in state.items()}, dataset)
        state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    device = device_of(train)
    tasks = [task.to(device) for task in contrast_tasks(dataset, recipe)]
    module = RetrievalModule(model.to(device), shorter, tasks, state)
    del state
    emphasised = weighted(dataset, shorter.train)
    if dataset.traits.ordered and not dataset.traits.cutoffs:
        emphasised.weights[new] *= NEW_WEIGHT
    batches = RefitBatches(
        *(emphasised, shorter, trend_table(dataset, recipe), hard),
        rank=rank(),
        ranks=ranks(),
        device=device,
        first_new=first_new,
        replay=config.replay,
        trims=is_large,
    )
    trained = run(module, batches, checkpoint=checkpoint)
    finish(trained.model, dataset, recipe)
    model = trained.model if is_sharded else trained.model.cpu()
    return replace(trained, model=model, recipe=recipe, best_epoch=earlier.best_epoch)


@dataclass
class Refits:
    """The weights that are tested and those that are served, each trained when first asked for."""

    dataset: Dataset
    trained: Trained
    config: ReleaseConfig
    hard: np.ndarray | None = None
    checkpoints: Path | None = None
    """A folder from which killed refits resume."""
    stored: Path | None = None
    """A folder in which `save` may have left them."""

    @cached_property
    def later(self) -> Dataset:
        return self.dataset.advanced()

    @property
    def tested_dataset(self) -> Dataset:
        is_refitted = self.config.refit and self.dataset.traits.test_sees_validation
        return self.later if is_refitted else self.dataset

    @cached_property
    def served_dataset(self) -> Dataset:
        return self.later.advanced() if self.config.refit else self.dataset

    @cached_property
    def tested(self) -> Trained:
        return self._refit(self.trained, self.dataset, self.tested_dataset, "test")

    @cached_property
    def served(self) -> Trained:
        return self._refit(self.tested, self.tested_dataset, self.served_dataset, "end")

    def save(self, folder: Path) -> None:
        """Write each refit before the next begins, as a sharded one overwrites its predecessor."""
        if self.tested_dataset is not self.dataset:
            self.tested.save(folder / "test")
        if self.config.refit:
            self.served.save(folder / "end")

    def free_moments(self) -> None:
        """Let go of the optimisers' states, which are twice the weights. No refit can follow."""
        for trained in (self.trained, self.tested, self.served):
            trained.optimizer = {}

    def _refit(self, earlier: Trained, seen: Dataset, dataset: Dataset, name: str) -> Trained:
        if dataset is seen:
            return earlier
        if self.stored and (self.stored / name).is_dir():
            return Trained.load(self.stored / name)
        logger.info("Training on the events up to the %s.", name)
        checkpoint = self.checkpoints and self.checkpoints / f"{name}.safetensors"
        first_new = seen.bounds[:, Part.VALIDATION]
        with quiet("recsys.training.callbacks"):
            trained = refit(earlier, first_new, dataset, self.config, self.hard, checkpoint)
        if len(dataset.weights) > MANY_EVENTS:
            # Lightning's trainer refers to itself, and would keep gigabytes of batches alive.
            gc.collect()
        return trained
