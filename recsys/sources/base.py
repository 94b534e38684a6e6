"""What a source is: a typed config that fits arrays, and scores items from them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from recsys.common.settings import Settings
from recsys.common.storage import Columns
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.serving_data import ServingData
from recsys.sources.ranking import Ranking, rank_all

TOWER = "tower"
"""The name of the one source that is always there."""


@dataclass
class Scores:
    """One source's scores for Q queries. An item that scores 0 or less is not proposed."""

    items: np.ndarray
    """[n] sorted positions in the catalogue. Every other item scores 0."""
    values: np.ndarray
    """[Q, n] float32, or [1, n] if all the queries share them."""

    def retrieve(self, k: int, allowed: np.ndarray, excluded: Histories) -> Ranking:
        """Return the best k of the items in the [items] mask, less each query's `excluded`."""
        if not len(self.items):
            return Ranking.empty(len(excluded), k)
        columns = self._columns(excluded.items)
        excluded = Histories(excluded.offsets, columns).where(columns >= 0)
        values = torch.from_numpy(self.values).expand(len(excluded), -1)
        found = rank_all(lambda block: values[block].clone(), allowed[self.items], excluded, k)
        is_proposed = found.scores > 0
        items = np.where(is_proposed, self.items[found.items], -1)
        return Ranking(items, np.where(is_proposed, found.scores, -np.inf))

    def at(self, candidates: np.ndarray) -> np.ndarray:
        """Return the scores of [Q, C] items."""
        if not len(self.items):
            return np.zeros(candidates.shape, dtype=np.float32)
        columns = self._columns(candidates)
        return np.take_along_axis(self.values, columns, axis=1) * (columns >= 0)

    def signals(self, candidates: np.ndarray) -> list[np.ndarray]:
        """Return what the blend reads of [Q, C] items, as arrays of that shape.

        The first must rise with the score. None may depend on the other candidates, so that a
        filter changes no item's score.
        """
        scores, best = self.at(candidates), self.values.max(axis=1, keepdims=True, initial=1e-9)
        return [np.arcsinh(20 * scores / best), scores / best, np.arcsinh(20 * scores)]

    def _columns(self, items: np.ndarray) -> np.ndarray:
        if self._is_a_range:
            return np.where(items < len(self.items), items, -1)
        columns = np.searchsorted(self.items[:-1], items)
        return np.where(self.items[columns] == items, columns, -1)

    @cached_property
    def _is_a_range(self) -> bool:
        return bool(self.items[-1] == len(self.items) - 1)


Scorer = Callable[[Queries], Scores]


class Source(Settings):
    """Proposes candidates beside the tower. Alone, it is a baseline.

    A subclass writes `load`, and `fit` if it has something to compute ahead.
    """

    def suits(self, data: ServingData) -> bool:
        """Tell whether `sources: auto` takes this source for such data."""
        return True

    def grid(self, data: ServingData) -> list[dict[str, Any]]:
        """Return values for the keys that are `auto`, to be compared on validation.

        They may change what `load` does, and not what `fit` does.
        """
        return [{}]

    def fit(self, data: ServingData) -> Columns:
        """Return the arrays that a release stores for this source."""
        return {}

    def refresh(self, arrays: Columns, data: ServingData, items: np.ndarray) -> Columns:
        """Return the arrays after the events of these items have changed."""
        return self.fit(data)

    @abstractmethod
    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        """Return a function that scores a block of queries."""


@dataclass
class FittedSource:
    """A source with no `auto` left, and its arrays."""

    source: Source
    arrays: Columns


def refreshed(
    sources: dict[str, FittedSource], data: ServingData, items: np.ndarray
) -> dict[str, FittedSource]:
    """Return the sources after the events of these items have changed."""
    return {
        name: FittedSource(old.source, old.source.refresh(old.arrays, data, items))
        for name, old in sources.items()
    }


def fitted(sources: Mapping[str, Source], data: ServingData) -> dict[str, FittedSource]:
    """Fit each of the sources to all of the data."""
    return {name: FittedSource(source, source.fit(data)) for name, source in sources.items()}


def blocks_of(queries: int, items: int, k: int) -> list[np.ndarray]:
    """Divide queries into blocks whose scores and candidates stay small in memory."""
    size = np.clip(min(2**22 // items, 2**15 // k), 32 if k <= 1024 else 1, 256)
    return np.array_split(np.arange(queries), max(1, -(-queries // size)))
