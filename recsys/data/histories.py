"""Users' events as flat arrays, with one named column for each thing known about an event."""

from dataclasses import dataclass, field, replace

import numpy as np

from recsys.common.storage import Columns
from recsys.data.ragged import offsets_of, owners_of, ranges, run_starts

SECOND = 10**9
"""Times are int64 nanoseconds."""
UNTIMED = np.iinfo(np.int64).min
"""The time of an event that came without one."""


@dataclass
class Histories:
    """The events of n users or queries, oldest first, laid end to end.

    Every method carries all the named columns, so a new one needs no change here.

    >>> times = {"times": np.array([10, 20, 30])}
    >>> Histories(np.array([0, 2, 3]), np.array([7, 8, 9]), times).last(1).times
    array([20, 30])
    """

    offsets: np.ndarray
    """[n + 1] where each history begins."""
    items: np.ndarray
    """[events] positions in the catalogue."""
    columns: Columns = field(default_factory=dict)
    """[events] each, such as `times`."""

    @classmethod
    def empty(cls, count: int) -> Histories:
        return cls(np.zeros(count + 1, dtype=int), np.zeros(0, dtype=int))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def times(self) -> np.ndarray:
        """[events] nanoseconds, or `UNTIMED`."""
        return self.columns["times"]

    @property
    def is_positive(self) -> np.ndarray:
        """[events] False for an event, such as a view, that is history and is not predicted."""
        return self.columns.get("positive", np.broadcast_to(True, len(self.items)))

    @property
    def positives(self) -> Histories:
        return self.where(self.is_positive) if "positive" in self.columns else self

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> np.ndarray:
        """[events] the history that each event is in."""
        return owners_of(self.lengths)

    @property
    def pairs(self) -> np.ndarray:
        """[events] the owner and the item as one number."""
        return self.owners << 32 | self.items

    def moments(self) -> np.ndarray:
        """Return [events] a number that rises by one with each history, and each time in it."""
        return np.cumsum(run_starts(self.owners, self.times) | (self.times == UNTIMED)) - 1

    def seconds_between(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """Return the time between pairs of events, or NaN where either has no time."""
        start, stop = self.times[earlier], self.times[later]
        return np.where(np.minimum(start, stop) == UNTIMED, np.nan, (stop - start).clip(0) / SECOND)

    def with_columns(self, **columns: np.ndarray) -> Histories:
        return replace(self, columns=self.columns | columns)

    def select(self, events: np.ndarray, offsets: np.ndarray) -> Histories:
        """Return the events that indices or a mask pick, divided into histories at `offsets`."""
        columns = {name: column[events] for name, column in self.columns.items()}
        return Histories(offsets, self.items[events], columns)

    def cut(self, starts: np.ndarray, stops: np.ndarray) -> Histories:
        """Return one history for each range of events."""
        return self.select(ranges(starts, stops), offsets_of(stops - starts))

    def take(self, rows: np.ndarray) -> Histories:
        return self.cut(self.offsets[rows], self.offsets[rows + 1])

    def last(self, count: int) -> Histories:
        """Keep the latest `count` events of each history."""
        if len(self.items) <= count or self.lengths.max() <= count:
            return self
        stops = self.offsets[1:]
        return self.cut(np.maximum(self.offsets[:-1], stops - count), stops)

    def where(self, keep: np.ndarray) -> Histories:
        """Keep the events that the [events] mask picks."""
        return self.select(keep, offsets_of(keep)[self.offsets])

    def extended(self, count: int) -> Histories:
        """Append empty histories until there are `count`."""
        return replace(self, offsets=np.pad(self.offsets, (0, count - len(self)), mode="edge"))

    def replacing(self, rows: np.ndarray, others: Histories) -> Histories:
        """Put `others` in place of the histories at the sorted `rows`."""
        is_kept, lengths = np.ones(len(self), dtype=bool), np.zeros(len(self), dtype=np.int64)
        is_kept[rows], lengths[rows] = False, others.lengths
        kept = self.where(np.repeat(is_kept, self.lengths))
        return kept.followed_by(replace(others, offsets=offsets_of(lengths)))

    def followed_by(self, later: Histories) -> Histories:
        """Append the matching one of `later` to each history, keeping the columns of both."""
        places = np.repeat(self.offsets[1:], later.lengths)
        columns = {
            name: np.insert(column, places, later.columns[name])
            for name, column in self.columns.items()
            if name in later.columns
        }
        items = np.insert(self.items, places, later.items)
        return Histories(self.offsets + later.offsets, items, columns)


def previous_occurrences(events: Histories) -> np.ndarray:
    """Return [events] the user's preceding event with the same item, or -1.

    Positives follow positives, and other events follow other events.
    """
    previous = np.empty(len(events.items), dtype=np.int32)
    # A block of users at a time keeps the sort's memory small.
    for users in np.array_split(np.arange(len(events)), 1 + len(previous) // 2**21):
        block = events.take(users)
        keys = block.pairs << 1 | block.is_positive
        order = np.argsort(keys, kind="stable")
        places = events.offsets[users[:1]] + order
        previous[places] = np.where(run_starts(keys[order]), -1, np.roll(places, 1))
    return previous


def first_occurrences(events: Histories) -> np.ndarray:
    """Return [events] True for a positive, unless the user had a positive of that item before."""
    return (previous_occurrences(events) < 0) & events.is_positive
