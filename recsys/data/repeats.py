"""How often and how recently a user has had an item before, for training and serving alike."""

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of, run_starts

REPEAT_INPUTS, TYPED_INPUTS = 4, 2
"""The second are added where events have types."""
DAY = 86_400


class Repeats:
    """Links each flat event of some histories to the owner's other events with that item."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._owners = histories.owners
        self._order = np.lexsort((histories.items, self._owners))
        first = run_starts(self._owners[self._order], histories.items[self._order])
        ranks = np.arange(len(first))
        self._place = np.empty_like(ranks)
        self._place[self._order] = ranks
        run = np.cumsum(first) - 1
        self._keys = run * len(ranks) + self._order
        self._count = (ranks - np.flatnonzero(first)[run] + 1)[self._place]
        is_last = np.roll(first, -1)[self._place]
        following = np.roll(self._order, -1)[self._place]
        self.superseded_at = np.where(is_last, histories.offsets[1:][self._owners], following)
        """[events] the owner's next event with the same item, or the end of the history."""
        self.is_last = is_last

    def previous(self, events: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """For each event, the last one of its item before flat index `visible`, or -1."""
        run_key = self._keys[self._place[events]] - events
        found = np.searchsorted(self._keys, run_key + visible) - 1
        return np.where((found >= 0) & (self._keys[found] >= run_key), self._order[found], -1)

    def inputs(self, events: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """[n, inputs] for each item's latest event, as seen by a query that ends at `visible`."""
        columns = [
            self._count[events],
            visible - 1 - events,
            np.nan_to_num(self._histories.seconds_between(events, visible - 1)) / DAY,
            visible - self._histories.offsets[self._owners[events]],
        ]
        if "types" in self._histories.columns:
            totals = offsets_of(self._histories.is_positive[self._order])
            stops = self._place[events] + 1
            positives = totals[stops] - totals[stops - self._count[events]]
            columns += [positives, self._histories.is_positive[events]]
        return np.log1p(np.stack(columns, axis=1, dtype=np.float32, casting="unsafe")) / 2 - 1
