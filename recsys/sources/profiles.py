"""A history as a weighted set of items, from which most counted sources start."""

from typing import Any, ClassVar

import numpy as np

from recsys.common.settings import AUTO, Auto, Positive
from recsys.data.histories import Histories
from recsys.data.ragged import spans
from recsys.data.serving_data import ServingData
from recsys.sources.base import Source

MAX_HISTORY = 1000
"""Only a user's latest events count, as their pairs grow with the square of the history."""
FOREVER = 1e6
MIN_WEIGHT = 1e-7
"""An event that has faded below this is lost in the rounding of a sum."""


class FromHistory(Source):
    """A source that adds up what each event of a history suggests."""

    memory: Auto[Positive] = AUTO
    """The number of later events over which an event's weight halves."""
    ties_in_order: Auto[bool] = AUTO
    """Whether events that share a time count as one after another. `auto`: if the split says so."""
    memories: ClassVar[tuple[float, ...]] = (FOREVER, 64.0, 8.0, 1.0)
    """Those that tuning tries, where events have an order."""

    def grid(self, data: ServingData) -> list[dict[str, Any]]:
        memories = self.memories if data.traits.ordered else (FOREVER,)
        return [{"memory": memory, "ties_in_order": not data.traits.strict} for memory in memories]

    def profiles(self, histories: Histories, ordered: bool) -> Histories:
        """Return each history's distinct items, with the column `weights`."""
        histories = histories.last(MAX_HISTORY)
        weights = np.ones(len(histories.items))
        if ordered and self.memory < FOREVER:
            later = later_in_history(histories, self.ties_in_order is True)
            weights = np.exp2(-later / self.memory)
            histories = histories.where(weights > MIN_WEIGHT)
            weights = weights[weights > MIN_WEIGHT]
        return summed(histories, weights)


def summed(histories: Histories, weights: np.ndarray) -> Histories:
    """Return each history's distinct items, with the totals of their [events] weights."""
    pairs, places = np.unique(histories.pairs, return_inverse=True)
    offsets = np.searchsorted(pairs, np.arange(len(histories) + 1) << 32)
    totals = np.bincount(places, weights).astype(np.float32)
    return Histories(offsets, pairs & 0xFFFFFFFF, {"weights": totals})


def later_in_history(histories: Histories, ties_in_order: bool = False) -> np.ndarray:
    """Return [events] how many events of the same history are later."""
    moments = np.arange(len(histories.items)) if ties_in_order else histories.moments()
    return histories.offsets[histories.owners + 1] - np.searchsorted(moments, moments, side="right")


def recency(data: ServingData, times: np.ndarray, half_life: float) -> np.ndarray:
    """Return weights that halve with each such share of the log, under a split by time."""
    weights = np.ones(len(times), dtype=np.float32)
    for span in spans(len(times)) if data.traits.cutoffs else ():
        weights[span] = np.exp2(-data.ages(times[span]) / half_life)
    return weights


def incidence(rows: np.ndarray, items: np.ndarray, weights: np.ndarray, shape: Any) -> Any:
    """Return a sparse matrix of the weights, in which no cell exceeds 1."""
    # Only fitting needs SciPy, so the small install does without it.
    from scipy import sparse

    matrix = sparse.csr_array(
        (weights, (rows.astype(np.int32, copy=False), items.astype(np.int32, copy=False))), shape
    )
    np.minimum(matrix.data, 1, out=matrix.data)
    return matrix


def column_squares(matrix: Any) -> np.ndarray:
    """Return the sum of squares of each column of a sparse matrix."""
    totals = np.zeros(matrix.shape[1])
    for span in spans(matrix.nnz):
        totals += np.bincount(matrix.indices[span], matrix.data[span] ** 2, len(totals))
    return totals


def users_items(data: ServingData, half_life: float) -> Any:
    """Return the sparse [users, items] matrix of each user's latest events, weighted by recency."""
    events = data.histories.last(MAX_HISTORY)
    weights = recency(data, events.times, half_life)
    owners = np.arange(len(events), dtype=np.int32).repeat(events.lengths)
    return incidence(owners, events.items, weights, (len(events), len(data.items)))
