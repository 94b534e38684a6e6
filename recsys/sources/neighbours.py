"""Sources that store each item's best neighbours: by shared users, baskets, or order."""

from abc import abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np

from recsys.common.settings import AUTO, Auto, Count, Positive
from recsys.common.storage import Columns
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import run_starts
from recsys.data.serving_data import ServingData
from recsys.sources.base import Scorer, Scores
from recsys.sources.profiles import FromHistory, column_squares, incidence, recency, users_items

PAIRS_AT_ONCE = 2**23
MAX_CELLS = 2**25
"""Of one source's table, unless that leaves an item fewer than 16 neighbours."""
SMALL_CATALOGUE = 2**15
MAX_EVENTS = 2**22
"""Baskets and their order are counted over this many of the latest events."""
MAX_BASKET = 200
SHRINKAGE = 3.0
"""Added to a count that divides, so that two rare items do not match by chance."""


class Neighbours(FromHistory):
    """Adds up the stored neighbours of a history's items.

    The arrays are `items` [n], and for each of those its `neighbours` and `weights` [n, N].
    """

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        neighbours, weights, listed = arrays["neighbours"], arrays["weights"], arrays["items"]
        order = None if (np.diff(listed) == 1).all() and not listed[:1].any() else listed.argsort()
        catalogue = np.arange(min(len(data.items), SMALL_CATALOGUE))

        def score(queries: Queries) -> Scores:
            profiles = self.profiles(queries.histories, data.traits.ordered)
            rows = profiles.items.clip(max=len(listed) - 1)
            if order is not None:
                rows = order[listed.searchsorted(profiles.items, sorter=order) % len(listed)]
            stored = profiles.with_columns(rows=rows).where(listed[rows] == profiles.items)
            found, scored = neighbours[stored.columns["rows"]], catalogue
            if len(data.items) > SMALL_CATALOGUE:
                scored, found = np.unique(found, return_inverse=True)
            terms = (
                weights[stored.columns["rows"]] * self.damped(stored.columns["weights"])[:, None]
            )
            values = np.zeros((len(queries), len(scored)), dtype=np.float32)
            for sums, (start, stop) in zip(values, pairwise(stored.offsets.tolist()), strict=True):
                np.add.at(sums, found[start:stop].ravel(), terms[start:stop].ravel())
            return Scores(scored, values)

        return score

    def damped(self, weights: np.ndarray) -> np.ndarray:
        """Keep an item that the user has had many times from outweighing all the others."""
        return np.minimum(weights, np.sqrt(weights))


class Counted(Neighbours):
    """Neighbours that are the largest cells in each row of a product of two sparse matrices."""

    neighbours: Auto[Count] = AUTO
    """How many are stored for an item. `auto`: 128, or fewer past 262,144 items."""
    half_life: Positive = 0.4
    """Under a split by time: the share of the log over which an event's weight halves."""

    @abstractmethod
    def factors(self, data: ServingData) -> tuple[Any, Any]:
        """Return the sparse [items, m] and [m, items] matrices."""

    def evidence(self, cells: np.ndarray) -> np.ndarray:
        """Return the weights that are stored for cells of the product."""
        return cells

    def fit(self, data: ServingData) -> Columns:
        count = self.fill(neighbours=int(np.clip(MAX_CELLS // len(data.items), 16, 128))).neighbours
        nothing = {"neighbours": np.zeros((0, count), np.int32)}
        nothing["weights"] = np.zeros((0, count), np.float32)
        return self.refresh(nothing, data, np.arange(len(data.items)))

    def refresh(self, arrays: Columns, data: ServingData, items: np.ndarray) -> Columns:
        left, right = self.factors(data)
        pairs = left.astype(bool) @ np.diff(right.indptr).astype(np.float32)
        added = ((0, len(data.items) - len(arrays["weights"])), (0, 0))
        neighbours, weights = (np.pad(arrays[key], added) for key in ("neighbours", "weights"))
        neighbours[items], weights[items], count = 0, 0, weights.shape[1]
        blocks = np.cumsum(pairs[items], dtype=float) // PAIRS_AT_ONCE
        for rows in np.split(items, np.flatnonzero(np.diff(blocks)) + 1):
            product = left[rows] @ right
            product.data[product.indices == np.repeat(rows, np.diff(product.indptr))] = 0
            for item, span in zip(rows, pairwise(product.indptr.tolist()), strict=True):
                others, values = product.indices[slice(*span)], product.data[slice(*span)]
                if len(values) > count:
                    best = np.argpartition(values, -count)[-count:]
                    others, values = others[best], values[best]
                neighbours[item, : len(others)], weights[item, : len(others)] = others, values
            weights[rows] = self.evidence(weights[rows])
        return {"items": np.arange(len(data.items)), "neighbours": neighbours, "weights": weights}


class ItemKnn(Counted):
    """Items that have the same users. A user with many items says less about each pair."""

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        return _cosine(users_items(data, self.half_life))


class Walks(Counted):
    """Where a walk from an item through its users leads, against how often any walk ends there."""

    def suits(self, data: ServingData) -> bool:
        return not data.traits.ordered

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        users = users_items(data, self.half_life)
        scales = (users.sum(axis=0) + SHRINKAGE) ** -0.5
        users.data *= scales.astype(np.float32)[users.indices]
        return users.T.tocsr(), _scaled(users, 1 / (1 + np.diff(users.indptr)))


class Basket(Counted):
    """Items that one user had at the same moment."""

    def suits(self, data: ServingData) -> bool:
        # Purchases may come in baskets, though the many views beside them do not.
        kinds = (data.histories, data.histories.positives)[: 1 + bool(data.traits.event_types)]
        return data.traits.timed and any(
            run_starts(of.owners, of.times).mean() < 0.8 for of in kinds
        )

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        return _cosine(_baskets(data, self.half_life)[0])


class Follows(Counted):
    """Items that came soon after an item or, at half the weight, soon before it."""

    steps: Count = 5
    """How many of a user's later moments count, each by one over its distance."""

    def suits(self, data: ServingData) -> bool:
        return data.traits.ordered

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        baskets, owners = _baskets(data, self.half_life)
        baskets = _scaled(baskets, np.diff(baskets.indptr).clip(1) ** -0.5)
        forward = _ahead(owners, self.steps, 1)
        nearby = ((forward + forward.T / 2) @ baskets).tocsr()
        totals = baskets.T @ nearby.sum(axis=1)
        return _scaled(baskets.T.tocsr(), 1 / (totals + SHRINKAGE)), nearby


class Transitions(Counted):
    """The log of how often an item came after another, which adds up like independent evidence."""

    steps: Count = 10
    """How many of a user's later moments count, each by one over the root of its distance."""

    def suits(self, data: ServingData) -> bool:
        """Where the very next item is asked for, and not those of a period."""
        return data.traits.ordered and not data.traits.cutoffs

    def grid(self, data: ServingData) -> list[dict[str, Any]]:
        first = super().grid(data)[0]
        return [first | {"memory": memory} for memory in (6.0, 3.0, 1.5)]

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        baskets, owners = _baskets(data, self.half_life)
        return baskets.T.tocsr(), (_ahead(owners, self.steps, 0.5) @ baskets).tocsr()

    def evidence(self, cells: np.ndarray) -> np.ndarray:
        return np.log1p(cells)


def _baskets(data: ServingData, half_life: float) -> tuple[Any, np.ndarray]:
    """A sparse [baskets, items] matrix in each user's order of time, and each basket's user."""
    events: Histories = data.histories
    if len(events.items) > MAX_EVENTS:
        events = events.where(events.times >= np.partition(events.times, -MAX_EVENTS)[-MAX_EVENTS])
    # Where the protocol reads ties in file order, each event is a moment of its own.
    moments = events.moments() if data.traits.strict else np.arange(len(events.items))
    kept = np.arange(len(moments)) - np.searchsorted(moments, moments) < MAX_BASKET
    owners, weights = events.owners[run_starts(moments)], recency(data, events.times, half_life)
    shape = len(owners), len(data.items)
    return incidence(moments[kept], events.items[kept], weights[kept], shape), owners


def _cosine(sets: Any) -> tuple[Any, Any]:
    """The factors of a cosine between the columns, which favours popular neighbours a little."""
    sets = _scaled(sets, (1 + np.diff(sets.indptr)) ** -0.25)
    counts = column_squares(sets) + SHRINKAGE
    left = _scaled(sets.T.tocsr(), counts**-0.5)
    sets.data *= (counts**-0.25).astype(np.float32)[sets.indices]
    return left, sets


def _ahead(owners: np.ndarray, steps: int, power: float) -> Any:
    """Sparse [baskets, baskets]: each one's next `steps` of the same user, by distance ^ -power."""
    from scipy import sparse

    distances = range(1, min(steps + 1, len(owners)))
    diagonals = [(owners[d:] == owners[:-d]) / np.float32(d**power) for d in distances]
    if not diagonals:
        return sparse.csr_array((len(owners),) * 2, dtype=np.float32)
    return sparse.diags_array(diagonals, offsets=distances, format="csr")


def _scaled(matrix: Any, factors: np.ndarray) -> Any:
    matrix.data *= np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    return matrix
