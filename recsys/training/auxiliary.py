"""The contrastive tasks. Each draws its own examples, and shares the towers with the main task."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.dataset import UNKNOWN, Dataset, Part
from recsys.data.features import Features
from recsys.data.queries import Queries
from recsys.data.ragged import round_up
from recsys.models.encoder import user_arrays
from recsys.models.fields import FieldInputs
from recsys.models.inference import to_device, user_inputs
from recsys.models.towers import TwoTower, unit
from recsys.objectives.contrast import Contrast, HistoryContrast, info_nce
from recsys.objectives.history_views import MASKED, augment
from recsys.objectives.item_views import ItemViews
from recsys.training.batches.step import SHAPE_STEP
from recsys.training.config import Recipe
from recsys.training.side_models.similar import similar_items

MAX_VIEW_LENGTH = 32


class ContrastTask(nn.Module):
    """An InfoNCE loss between two views of the same things."""

    def __init__(self, config: Contrast, dimension: int) -> None:
        super().__init__()
        self.weight, self.temperature = config.weight, config.temperature
        self.head = None
        if config.head:
            layers = nn.Linear(dimension, config.head), nn.GELU(), nn.Linear(config.head, dimension)
            self.head = nn.Sequential(*layers)

    def views(self, model: TwoTower, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        """[2 B, d] vectors, and the [B] things that they are views of."""
        raise NotImplementedError

    def forward(self, model: TwoTower, rng: np.random.Generator) -> Tensor:
        views, sources = self.views(model, rng)
        views = unit(self.head(views)) if self.head else views
        return self.weight * info_nce(
            views, torch.from_numpy(sources).to(views.device), self.temperature
        )


class ItemTask(ContrastTask):
    """Two views of an item should get the same vector."""

    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        super().__init__(recipe.train.item_contrast, recipe.model.dimension)
        self._views = ItemViews(recipe.train.item_contrast, dataset)

    def views(self, model: TwoTower, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        items, id_rows, features = self._views.draw(rng)
        return model.items(to_device(FieldInputs.of(features, id_rows), model.device)), items


class HistoryTask(ContrastTask):
    """Two views of a history should get the same vector."""

    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        config: HistoryContrast = recipe.train.history_contrast
        super().__init__(config, recipe.model.dimension)
        self._config, self._dataset = config, dataset
        self._length = min(recipe.model.max_length, MAX_VIEW_LENGTH)
        self._similar = similar_items(dataset, config.similar, recipe.seed)
        lengths = dataset.bounds[:, Part.VALIDATION] - dataset.bounds[:, Part.TRAIN]
        chances = (lengths > 0) / lengths.clip(1) ** (config.sampling == "inverse_activity")
        self._cumulative = np.cumsum(chances / chances.sum())[:-1]
        # A profile that both views shared would give the answer away.
        self._blanks = [
            Features.encode(features.fields, {}, 2 * config.users)
            for features in (dataset.users.features, dataset.contexts)
        ]

    def views(self, model: TwoTower, rng: np.random.Generator) -> tuple[Tensor, np.ndarray]:
        dataset = self._dataset
        users = np.searchsorted(self._cumulative, rng.random(self._config.users), side="right")
        firsts, lasts = dataset.bounds[users, Part.TRAIN], dataset.bounds[users, Part.VALIDATION]
        starts = rng.integers(firsts, np.maximum(lasts - self._length, firsts) + 1)
        stops = np.minimum(starts + self._length, lasts)
        twice = dataset.events.cut(np.tile(starts, 2), np.tile(stops, 2))
        views = augment(rng, twice, self._similar, self._config)

        is_masked = views.items == MASKED
        items, views.items[~is_masked] = np.unique(views.items[~is_masked], return_inverse=True)
        items = np.resize(items, round_up(len(items), 2 * SHAPE_STEP))
        views.items[is_masked] = len(items)
        inputs = FieldInputs.of(dataset.items.features.take(items), dataset.items.id_rows[items])
        vectors = nn.functional.pad(model.items(to_device(inputs, model.device)), (0, 0, 0, 1))
        queries = Queries(views, np.full(len(views), UNKNOWN), *self._blanks)
        arrays = user_arrays(queries, model.spec.config.max_length)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        asked = to_device(user_inputs(tensors), model.device)
        return model.users(asked, vectors), users


def contrast_tasks(dataset: Dataset, recipe: Recipe) -> list[ContrastTask]:
    """Return the tasks that the recipe turns on."""
    train = recipe.train
    kinds = [(ItemTask, train.item_contrast), (HistoryTask, train.history_contrast)]
    return [kind(dataset, recipe) for kind, config in kinds if config.weight]
