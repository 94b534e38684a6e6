"""Recent popularity: each item's event count, decayed at several rates.

The clock counts events, not seconds, so a quiet month or a stray timestamp changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from recsys.data.histories import Histories

HALF_LIVES = np.array([1 / 128, 1 / 32, 1 / 8, 1])
"""As shares of the training events."""
MAX_PERIODS = 64
MAX_TABLE_CELLS = 2**24


def decayed_counts(events: Histories, item_count: int, half_lives: np.ndarray) -> np.ndarray:
    """[items, K] counts as of the last event, for K half-lives measured in events."""
    _, moments, sizes = np.unique(events.times, return_inverse=True, return_counts=True)
    ages = len(moments) - np.cumsum(sizes) + sizes / 2
    columns = [
        np.bincount(events.items, np.exp2(-ages / half_life)[moments], item_count)
        for half_life in half_lives
    ]
    return np.stack(columns, axis=1).astype(np.float32)


def advance(counts: np.ndarray, events: Histories, half_lives: np.ndarray) -> np.ndarray:
    """Move [items, K] counts forward over later `events`."""
    kept = np.exp2(-len(events.items) / half_lives).astype(np.float32)
    return counts * kept + decayed_counts(events, len(counts), half_lives)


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
    ) -> "TrendTable":
        """`initial` holds the [items, K] counts from before the first of `events`."""
        periods = int(np.clip(MAX_TABLE_CELLS // item_count, 8, MAX_PERIODS))
        order = np.argsort(events.times, kind="stable")
        times = events.times[order]
        starts = np.unique(times[np.arange(periods) * len(times) // periods])
        edges = [*np.searchsorted(times, starts), len(times)]
        inputs = np.empty((len(initial), len(starts), len(half_lives)), dtype=np.float16)
        counts = initial
        for period in range(len(starts)):
            inputs[:, period] = trend_inputs(counts)
            span = order[edges[period] : edges[period + 1]]
            during = events.select(span, np.array([0, len(span)]))
            counts = advance(counts, during, half_lives)
        return cls(starts, inputs)

    def beside(self, figures: np.ndarray) -> "TrendTable":
        """With [items, periods or 1, F] figures after the trend inputs."""
        figures = np.broadcast_to(figures, (*self.inputs.shape[:2], figures.shape[2]))
        return TrendTable(self.starts, np.concatenate([self.inputs, figures], 2, dtype=np.float16))

    def period_of(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, times, side="right") - 1
