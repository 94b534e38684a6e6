"""Recent popularity: how many people had each item, decayed at several rates.

The clock counts visits, and not seconds or events. So a quiet month or a stray timestamp changes
nothing, and one user's burst of events does not age those of the others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.data.histories import Histories, previous_occurrences
from recsys.data.ragged import run_starts, spans

HALF_LIVES = np.array([1 / 2048, 1 / 512, 1 / 128, 1 / 32, 1 / 8, 1])
"""As shares of the training events."""
OTHER_EVENTS = 0.2
"""What an event that is no positive, such as a view, counts for."""
SLICES = 4096
MAX_PERIODS = 64
MAX_TABLE_CELLS = 2**24


def visits(events: Histories) -> np.ndarray:
    """Return [events] True at a user's first event in each of some thousand slices of the log."""
    times = events.times
    sample = times[:: 1 + len(times) // 2**16]
    span = np.ptp(np.quantile(sample, [0.01, 0.99])) if len(times) else 0
    is_first = np.append(run_starts(times // max(int(span / SLICES), 1)), True)
    is_first[events.offsets] = True
    return is_first[:-1]


def later_events(events: Histories) -> np.ndarray:
    """Return [events] each one's age: the share of visits that are later, times the events."""
    ticks = np.sort(events.times[visits(events)])
    ages, events_a_tick = (
        np.empty(len(events.items), np.float32),
        len(events.items) / max(len(ticks), 1),
    )
    for span in spans(len(ages)):
        # Searches that come in order stay in the cache, and on a large log are ten times as fast.
        order = span.start + events.times[span].argsort()
        ages[order] = (
            len(ticks) - ticks.searchsorted(events.times[order], "right")
        ) * events_a_tick
    return ages


class Counter:
    """Counts people: a user's event with an item takes the place of their previous one."""

    def __init__(self, events: Histories) -> None:
        self._items, self.ages = events.items, later_events(events)
        self._weights = np.where(events.is_positive, np.float32(1), np.float32(OTHER_EVENTS))
        previous = previous_occurrences(events)
        self._previous_ages = np.maximum(self.ages[previous], self.ages)
        self._previous_ages[previous < 0] = np.inf

    def counts(self, events: Any, item_count: int, half_lives: np.ndarray) -> np.ndarray:
        """Return [items, K] what these events add, as of the last of them."""
        ages, previous = self.ages[events], self._previous_ages[events]
        items, weights = self._items[events], self._weights[events]
        now, totals = ages.min(initial=np.inf), np.zeros((len(half_lives), item_count))
        for span in spans(len(ages)):
            for total, half_life in zip(totals, half_lives.astype(np.float32), strict=True):
                added = np.exp2((now - ages[span]) / half_life)
                added -= np.exp2((now - previous[span]) / half_life)
                total += np.bincount(items[span], added * weights[span], item_count)
        return totals.T.astype(np.float32, order="C")


def decayed_counts(events: Histories, item_count: int, half_lives: np.ndarray) -> np.ndarray:
    """Return [items, K] counts as of the last event, for K half-lives measured in events."""
    return Counter(events).counts(slice(None), item_count, half_lives)


def period_starts(times: np.ndarray, periods: int) -> np.ndarray:
    """Divide sorted times into periods of equally many events, as far as ties allow."""
    return np.unique(times[np.arange(periods) * len(times) // periods])


def trend_inputs(counts: np.ndarray) -> np.ndarray:
    """Return decayed counts on the log scale on which the tower reads them."""
    return np.log(counts + 0.25)


@dataclass
class TrendTable:
    """Lagged snapshots for training: what was known of each item as each period began."""

    starts: np.ndarray
    """[periods] times. Periods hold equal numbers of events, as far as ties allow."""
    inputs: np.ndarray
    """[items, periods, K]"""

    @classmethod
    def build(
        cls, events: Histories, half_lives: np.ndarray, initial: np.ndarray, item_count: int
    ) -> TrendTable:
        """`initial` holds the [items, K] counts from before the first of `events`."""
        periods = int(np.clip(MAX_TABLE_CELLS // item_count, 8, MAX_PERIODS))
        order = np.argsort(events.times, kind="stable")
        times = events.times[order]
        starts, counter = period_starts(times, periods), Counter(events)
        edges = [*np.searchsorted(times, starts), len(times)]
        inputs = np.empty((len(initial), len(starts), len(half_lives)), dtype=np.float16)
        counts, now = initial, float(len(times))
        for period in range(len(starts)):
            inputs[:, period] = trend_inputs(counts)
            span = order[edges[period] : edges[period + 1]]
            before, now = now, counter.ages[span].min()
            kept = np.exp2((now - before) / half_lives).astype(np.float32)
            counts = counts * kept + counter.counts(span, len(counts), half_lives)
        return cls(starts, inputs)

    def beside(self, figures: np.ndarray) -> TrendTable:
        """With [items, periods or 1, F] figures after the trend inputs."""
        figures = np.broadcast_to(figures, (*self.inputs.shape[:2], figures.shape[2]))
        return TrendTable(self.starts, np.concatenate([self.inputs, figures], 2, dtype=np.float16))

    def period_of(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, times, side="right") - 1
