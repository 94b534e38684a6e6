"""Predicting a whole period from what came before it, as a list that is made ahead must."""

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.ragged import owners_of
from recsys.data.trends import MAX_PERIODS, period_starts
from recsys.training.config import TrainConfig


class Periods:
    """Moves some users' events back to the start of their period, which makes it one basket."""

    def __init__(self, dataset: Dataset) -> None:
        self._times, self._events = dataset.events.times, dataset.events_in(Part.TRAIN)
        lengths = dataset.bounds[:, Part.VALIDATION] - dataset.bounds[:, Part.TRAIN]
        self._lengths = lengths[lengths > 0]
        times = self._times[self._events]
        self._starts = period_starts(np.sort(times), MAX_PERIODS)
        self._ticks = (np.searchsorted(self._starts, times, side="right") - 1).astype(np.int8)

    def moments(self, rng: np.random.Generator, config: TrainConfig) -> np.ndarray:
        """Return [events] the moment as of which each event is predicted in one epoch."""
        size, owners = max(1, round(config.horizon * len(self._starts))), owners_of(self._lengths)
        phases = rng.integers(size, size=len(self._lengths), dtype=np.int8)
        is_chosen = rng.random(len(self._lengths)) < config.next_period
        firsts = self._ticks - (self._ticks + phases[owners]) % size
        # Nothing comes before a user's first period, so there events are predicted one by one.
        arrivals = self._ticks[np.cumsum(self._lengths) - self._lengths]
        is_moved = is_chosen[owners] & (firsts > arrivals[owners])
        moments = self._times.copy()
        moments[self._events[is_moved]] = self._starts[firsts[is_moved]]
        return moments
