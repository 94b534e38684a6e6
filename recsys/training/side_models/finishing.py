"""What is added once the towers are trained: the popularity penalty, and group embeddings."""

import numpy as np
import torch

from recsys.data.dataset import Dataset, Part
from recsys.models.towers import Groups, TwoTower
from recsys.training.config import Recipe
from recsys.training.side_models.skipgram import skip_gram


def finish(model: TwoTower, dataset: Dataset, recipe: Recipe) -> None:
    """`model` was trained with `recipe.towers_only()`."""
    model.spec.config = recipe.model
    if recipe.model.groups.users:
        types = _type_vectors(dataset, recipe)
        model.spec.group_rows = len(types["keys"])
        model.groups = Groups(recipe.model.groups, model.spec.group_rows).to(model.device)
        model.groups.load_state_dict(types)


def _type_vectors(dataset: Dataset, recipe: Recipe) -> dict[str, torch.Tensor]:
    """The buffers of `Groups`, for the types and buckets that occur in training."""
    config, histories = recipe.model.groups, dataset.before(Part.VALIDATION)
    users = config.keys("users", dataset.users.features)
    items = config.keys("items", dataset.items.features)
    common, counts = np.unique(users[histories.lengths > 0], return_counts=True)
    keys = np.union1d(common[counts >= config.min_users], items[dataset.train_counts > 0])
    user_rows, item_rows = (
        np.where(np.isin(side, keys), np.searchsorted(keys, side), -1) for side in (users, items)
    )
    settings = config.dimension, config.epochs, recipe.seed, dataset.traits.ordered
    vectors = skip_gram(histories, item_rows, *settings, user_rows)
    return {"keys": torch.from_numpy(keys), "vectors": vectors}
