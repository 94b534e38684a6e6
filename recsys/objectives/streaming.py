"""Negatives and logQ for a stream, whose item frequencies are not known ahead (Yi et al. 2019)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.objectives.negatives import NegativesConfig, Pool, log_miss, make_pool

SMOOTHING = 0.05


@dataclass
class GapEstimate:
    """Each item's smoothed gap between the steps that it appears in.

    Gaps are counted in positives, not steps, as the steps of a stream differ in size.
    """

    gap: np.ndarray
    """[items]"""
    last_seen: np.ndarray
    """[items] the clock when the item last appeared. Its highest value is the clock now."""
    sightings: np.ndarray
    """[items] how many gaps the estimate rests on."""

    @classmethod
    def from_counts(cls, counts: np.ndarray) -> Self:
        gap = counts.sum() / np.maximum(counts, 1.0)
        return cls(gap, np.zeros(len(counts)), (counts > 0).astype(np.float64))

    def resized(self, items: int) -> GapEstimate:
        """A copy. A new item's first gap is the time since this moment."""
        extra = (0, items - len(self.gap))
        return GapEstimate(
            np.pad(self.gap, extra, constant_values=self.gap.max()),
            np.pad(self.last_seen, extra, constant_values=self.last_seen.max()),
            np.pad(self.sightings, extra),
        )

    def observe(self, items: np.ndarray, clock: float) -> None:
        """Record that these distinct items are in the step that ends at `clock`."""
        self.sightings[items] += 1
        rate = np.maximum(1 / self.sightings[items], SMOOTHING)
        self.gap[items] += rate * (clock - self.last_seen[items] - self.gap[items])
        self.last_seen[items] = clock

    def chance(self, items: np.ndarray, step_size: int) -> np.ndarray:
        """Of appearing in a step with this many positives."""
        return np.minimum(step_size / self.gap[items], 1)


class StreamSampler:
    """The pool is the step's distinct positives, and `count` draws from all trained items alike."""

    def __init__(self, config: NegativesConfig, trained: np.ndarray, estimate: GapEstimate) -> None:
        self._count, self._items, self._estimate = config.count, trained, estimate
        self._clock = float(estimate.last_seen.max())

    def sample(self, rng: np.random.Generator, positives: np.ndarray, owners: np.ndarray) -> Pool:
        self._clock += len(positives)
        self._estimate.observe(np.unique(positives), self._clock)
        uniform = self._items[rng.integers(len(self._items), size=self._count)]
        missed = self._count * log_miss(np.array(1 / len(self._items)))
        return make_pool(
            np.concatenate([positives, uniform]),
            owners,
            owners.max() + 1,
            lambda items: np.full(len(items), missed),
            lambda items: log_miss(self._estimate.chance(items, len(positives))) / len(positives),
        )
