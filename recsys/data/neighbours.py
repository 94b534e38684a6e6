"""Each item's nearest items, by the cosine between their sets of users."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from recsys.data.dataset import Histories
from recsys.data.ragged import offsets_of, ranges

MAX_HISTORY = 1000
"""A user's pairs grow as the square of the history, so only its latest events count."""
PAIRS_AT_ONCE = 2**23
SHRINKAGE = 5.0
"""Added to the cosine's denominator, so that two rare items do not match by chance."""


@dataclass
class Neighbours:
    similarity: Any
    """A sparse [items, items] matrix whose rows are stored best first."""

    def top(self, count: int) -> Any:
        full = self.similarity
        sizes = np.minimum(np.diff(full.indptr), count)
        kept = ranges(full.indptr[:-1], full.indptr[:-1] + sizes)
        return sparse.csr_array(
            (full.data[kept], full.indices[kept], offsets_of(sizes)), full.shape
        )


def nearest_items(histories: Histories, item_count: int, count: int) -> Neighbours:
    histories = histories.last(MAX_HISTORY)
    ones = np.ones(len(histories.items), dtype=np.float32)
    users = sparse.csr_array(
        (ones, histories.items, histories.offsets), (len(histories), item_count)
    )
    users.sum_duplicates()
    users.data[:] = 1
    items = users.T.tocsr()
    norms = np.sqrt(np.diff(items.indptr)).astype(np.float32)
    blocks = np.cumsum(items @ np.diff(users.indptr).astype(np.float64)) // PAIRS_AT_ONCE
    columns, values = [], []
    for rows in np.split(np.arange(item_count), np.flatnonzero(np.diff(blocks)) + 1):
        shared = items[rows[0] : rows[-1] + 1] @ users
        owners = np.repeat(rows, np.diff(shared.indptr))
        cosines = shared.data / (norms[owners] * norms[shared.indices] + SHRINKAGE)
        cosines[owners == shared.indices] = 0
        for start, stop in pairwise(shared.indptr.tolist()):
            row = -cosines[start:stop]
            best = np.argpartition(row, count)[:count] if len(row) > count else np.arange(len(row))
            best = start + best[np.argsort(row[best], kind="stable")]
            columns.append(shared.indices[best])
            values.append(cosines[best])
    offsets = offsets_of(np.array([len(row) for row in columns]))
    stored = (np.concatenate(values), np.concatenate(columns), offsets)
    return Neighbours(sparse.csr_array(stored, (item_count, item_count)))
