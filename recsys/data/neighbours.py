"""Each item's nearest items, by the cosine between their sets of users."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from recsys.data.histories import Histories

MAX_HISTORY = 1000
"""A user's pairs grow as the square of the history, so only its latest events count."""
PAIRS_AT_ONCE = 2**23
SHRINKAGE = 5.0
"""Added to the cosine's denominator, so that two rare items do not match by chance."""


class Neighbours:
    """An item's are found when first asked for, as a sample of users holds few of many items."""

    def __init__(self, histories: Histories, item_count: int, count: int) -> None:
        histories = histories.last(MAX_HISTORY)
        ones = np.ones(len(histories.items), dtype=np.float32)
        shape = (len(histories), item_count)
        indices = histories.items.astype(np.int32, copy=False), histories.offsets.astype(np.int32)
        self._users = sparse.csr_array((ones, *indices), shape)
        self._users.sum_duplicates()
        self._users.data[:] = 1
        self._items = self._users.T.tocsr()
        self._norms = np.sqrt(np.diff(self._items.indptr)).astype(np.float32)
        self._pairs = self._items @ np.diff(self._users.indptr).astype(np.float32)
        self._nearest = np.zeros((item_count, count), dtype=np.int32)
        self._cosines = np.zeros((item_count, count), dtype=np.float32)
        self._is_found = np.zeros(item_count, dtype=bool)

    def of(self, items: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """[n, count] neighbours and their cosines, best first. A cosine of 0 marks no neighbour."""
        new = items[~self._is_found[items]]
        blocks = np.cumsum(self._pairs[new], dtype=float) // PAIRS_AT_ONCE
        for rows in np.split(new, np.flatnonzero(np.diff(blocks)) + 1):
            self._find(rows)
        self._is_found[new] = True
        return self._nearest[items, :count], self._cosines[items, :count]

    def _find(self, items: np.ndarray) -> None:
        shared, count = self._items[items] @ self._users, self._nearest.shape[1]
        owners = np.repeat(items, np.diff(shared.indptr))
        cosines = shared.data / (self._norms[owners] * self._norms[shared.indices] + SHRINKAGE)
        cosines[owners == shared.indices] = 0
        for item, (start, stop) in zip(items, pairwise(shared.indptr.tolist()), strict=True):
            row = -cosines[start:stop]
            best = np.argpartition(row, count)[:count] if len(row) > count else np.arange(len(row))
            best = start + best[np.argsort(row[best], kind="stable")]
            self._nearest[item, : len(best)] = shared.indices[best]
            self._cosines[item, : len(best)] = cosines[best]
