"""The positions of a step: which event each predicts, from what, and what it may not reject."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import points_in_ranges, run_starts
from recsys.data.repeats import Repeats


@dataclass
class Targets:
    """The events that a step predicts. All fields are [P]."""

    events: np.ndarray
    """Flat events, in the epoch's order."""
    stored: np.ndarray
    """The same events, where the dataset has them."""
    owners: np.ndarray
    """Windows."""
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> Targets:
        return Targets(*(column[rows] for column in vars(self).values()))


class Spans(NamedTuple):
    """For each of P positions, a stretch of one list of columns."""

    columns: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


@dataclass
class Positions:
    """P positions in S windows. Indices are flat events of `past`."""

    past: Histories
    """Each window's user, from the first event to the basket of the window's last target."""
    owners: np.ndarray
    """[P] windows."""
    targets: np.ndarray
    visible: np.ndarray
    """[P] the position sees the events before this one. It never falls."""
    own_start: np.ndarray
    own_stop: np.ndarray
    """[P] the events whose items are no negatives for the position."""

    def own_columns(self, columns: np.ndarray) -> Spans:
        """The columns that each position masks. `columns` is each event's pool column, or -1."""
        pooled = np.flatnonzero(columns >= 0)
        if (self.own_start == self.past.offsets[self.owners]).all():
            # Only an item's first event matters here, which bounds the pairs by the matrix.
            keys = self.past.owners[pooled] << 32 | columns[pooled]
            order = np.argsort(keys, kind="stable")
            pooled = np.sort(pooled[order[run_starts(keys[order])]])
        starts, stops = (np.searchsorted(pooled, edge) for edge in (self.own_start, self.own_stop))
        return Spans(columns[pooled], starts, stops)

    def repeats(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions, columns and `Repeats.inputs` for the items that a position has seen.

        Column -1 stands for the position's positive.
        """
        repeats = Repeats(self.past)
        pooled = np.flatnonzero(columns >= 0)
        found, positions = points_in_ranges(
            self.visible, pooled + 1, repeats.superseded_at[pooled] + 1
        )
        events = pooled[found]
        # An empty prefix ends where the history before it does.
        same_user = self.past.owners[events] == self.owners[positions]
        events, positions = events[same_user], positions[same_user]
        earlier = repeats.previous(self.targets, self.visible)
        again = np.flatnonzero(earlier >= 0)
        cells = np.concatenate([columns[events], np.full(len(again), -1)])
        events, positions = np.append(events, earlier[again]), np.append(positions, again)
        return positions, cells, repeats.inputs(events, self.visible[positions])
