"""What a source is: a typed config that fits arrays, and scores items from them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsys.common.settings import Settings
from recsys.common.storage import Columns
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import along_rows
from recsys.data.serving_data import ServingData
from recsys.sources.ranking import Allowed, Ranking, rank_among

TOWER = "tower"
"""The name of the one source that is always there."""


@dataclass
class Scores:
    """One source's scores for Q queries. An item that scores 0 or less is not proposed."""

    items: np.ndarray
    """[n] sorted positions in the catalogue. Every other item scores 0."""
    values: np.ndarray
    """[Q, n] float32, or [1, n] if all the queries share them."""

    floor = 0.0
    """An item must score more than this to be proposed."""

    def retrieve(self, k: int, allowed: Allowed, excluded: Histories) -> Ranking:
        """Return the best k of the allowed items, less each query's `excluded` ones."""
        items, values = self.items, np.broadcast_to(self.values, (len(excluded), len(self.items)))
        is_allowed = allowed.mask[items]
        if 4 * np.count_nonzero(is_allowed) <= len(items):
            columns = np.flatnonzero(is_allowed)
            found = rank_among(lambda block: values[block, columns], items[columns], excluded, k)
        else:
            barred = np.where(is_allowed, np.float32(0), np.float32(-np.inf))
            found = rank_among(lambda block: values[block] + barred, items, excluded, k)
        is_proposed = found.scores > self.floor
        items = np.where(is_proposed, found.items, -1)
        return Ranking(items, np.where(is_proposed, found.scores, -np.inf))

    def at(self, candidates: np.ndarray) -> np.ndarray:
        """Return the scores of [Q, C] items."""
        if not len(self.items):
            return np.zeros(candidates.shape, dtype=np.float32)
        columns = self._columns(candidates)
        return along_rows(self.values, columns) * (columns >= 0)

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
    size = max(min(2**21 // items, 2**15 // k, 256), 32 if k <= 1024 else 1)
    return [np.arange(start, min(start + size, queries)) for start in range(0, queries, size)]
