"""Bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

RESAMPLES = 1000


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


def bootstrap(values: np.ndarray) -> Interval:
    """The mean of [users] or [seeds, users] values with a 95% interval.

    Users are resampled, and so are seeds. Pass differences on the same users for a paired interval.
    """
    values = np.atleast_2d(values)
    rng = np.random.default_rng(0)
    seeds, users = values.shape
    # Metrics take few distinct values, so counting them beats drawing users one by one.
    columns, counts = np.unique(values, axis=1, return_counts=True)
    means = np.empty(RESAMPLES)
    for sample in range(RESAMPLES):
        drawn = (columns * rng.multinomial(users, counts / users)).sum(axis=1) / users
        means[sample] = drawn[rng.integers(seeds, size=seeds)].mean()
    low, high = np.quantile(means, [0.025, 0.975])
    return Interval(float(values.mean()), float(low), float(high))
