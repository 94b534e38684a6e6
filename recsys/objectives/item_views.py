"""Two views of each of some items, made by hiding fields and values (Yao et al. 2021)."""

import numpy as np

from recsys.common.errors import ConfigError, suggest
from recsys.data.dataset import UNKNOWN, Dataset, Part
from recsys.data.features import Features
from recsys.data.information import item_information
from recsys.objectives.contrast import ItemContrast


class ItemViews:
    """A view's fields are a [B, 1 + F] mask, with the id first."""

    def __init__(self, config: ItemContrast, dataset: Dataset) -> None:
        self._config, self._items = config, dataset.items
        names = [field.name for field in dataset.items.features.fields]
        if not names:
            raise ConfigError("train.item_contrast needs data.item_features to make views from.")
        self._known = np.column_stack(
            [dataset.items.id_rows != UNKNOWN, ~dataset.items.features.missing]
        )
        chances = (dataset.available(Part.TRAIN) & self._known.any(axis=1)).astype(float)
        if config.sampling == "inverse_exposure":
            impressions = (
                dataset.impressions.before(Part.VALIDATION).items if dataset.impressions else None
            )
            chances /= 1 + (
                dataset.train_counts
                if impressions is None
                else np.bincount(impressions, minlength=len(chances))
            )
        self._cumulative = np.cumsum(chances / chances.sum())[:-1]
        self._group_of = _declared_groups(config.groups, names)
        if config.augmentation == "correlated" and not config.groups:
            information = item_information(dataset)
            np.fill_diagonal(information, np.inf)
            ranks = np.argsort(np.argsort(-information, axis=1, kind="stable"), axis=1)
            self._with_seed = ranks < (len(names) + 1) // 2

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Features]:
        """[B] items, then the [2 B] id rows and the features of their first and second views."""
        config = self._config
        items = np.searchsorted(self._cumulative, rng.random(config.items), side="right")
        fields = np.vstack(_never_empty(rng, *self._fields(rng), self._known[items]))
        features = self._items.features.take(np.tile(items, 2))
        draws = rng.random(len(features.tokens))
        if config.dropout == "split":
            draws[len(draws) // 2 :] = 1 - draws[: len(draws) // 2]
        values = kept_values(features, draws, 0.5 if config.dropout == "split" else config.dropout)
        id_rows = np.where(fields[:, 0], np.tile(self._items.id_rows[items], 2), UNKNOWN)
        return items, id_rows, features.thinned(fields[:, 1:], values)

    def _fields(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        config, shape = self._config, (self._config.items, self._known.shape[1])
        if config.augmentation == "mask":
            return rng.random(shape) >= config.mask, rng.random(shape) >= config.mask
        first = rng.random(shape) < 0.5
        if config.augmentation == "dropout":
            # With the id in both views, it alone would solve the task.
            is_feature = np.arange(shape[1]) > 0
            return first | is_feature, ~first | is_feature
        if config.augmentation == "correlated":
            first[:, 1:] = self._related(rng)
            # An id tells everything about every field, so it has no place in the matrix.
            first[:, 0] &= not first[0, 1:].all()
        return first, ~first

    def _related(self, rng: np.random.Generator) -> np.ndarray:
        """[F] a random half of the declared groups, or a seed field and those nearest to it."""
        if not self._config.groups:
            return self._with_seed[rng.integers(len(self._with_seed))]
        count = self._group_of.max() + 1
        return (rng.permutation(count) < (count + 1) // 2)[self._group_of]


def kept_values(features: Features, draws: np.ndarray, rate: float) -> np.ndarray:
    """[tokens] False for tags and words whose draws are below `rate`, but never a bag's last."""
    bags, width = features.bags, len(features.fields)
    highest = np.zeros(len(features) * width)
    np.maximum.at(highest, bags, draws)
    is_set = np.array([field.kind in ("tags", "text") for field in features.fields])
    return (draws >= rate) | (draws == highest[bags]) | ~is_set[bags % width]


def _never_empty(
    rng: np.random.Generator, first: np.ndarray, second: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A view with no known field takes one: from the other view, if that can spare it."""
    for view, other in ((first, second), (second, first)):
        rows = np.flatnonzero(~(view & known).any(axis=1))
        taken = (known[rows] * (1 + rng.random(known[rows].shape))).argmax(axis=1)
        view[rows, taken] = True
        other[rows, taken] &= (other & known)[rows].sum(axis=1) < 2
    return first, second


def _declared_groups(groups: list[list[str]], names: list[str]) -> np.ndarray:
    """[F] each field's group. One that no group names is a group by itself."""
    named = [name for group in groups for name in group]
    for name in named:
        if name not in names or named.count(name) > 1:
            problem = (
                "is in two groups."
                if name in names
                else f"is no item feature. {suggest(name, names)}"
            )
            raise ConfigError(f"train.item_contrast.groups: '{name}' {problem}")
    leaders = {name: group[0] for group in groups for name in group}
    return np.unique([leaders.get(name, name) for name in names], return_inverse=True)[1]
