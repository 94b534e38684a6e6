"""The `negatives` section: one pool of negatives a step, and the chance that each is in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from pydantic import model_validator

from recsys.common.settings import AUTO, Auto, Count, NonNegative, Settings
from recsys.objectives.mining import MiningConfig


class NegativesConfig(Settings):
    """The `negatives` section."""

    count: Auto[Count] = AUTO
    """Draws a step, shared by all its positives."""
    uniform: NonNegative = 0.5
    """The weight of draws from all trained items alike. Weights are scaled to add up to one."""
    popularity: NonNegative = 0.5
    """The weight of draws in proportion to events ^ exponent."""
    in_batch: NonNegative = 0.0
    """The weight of draws from other users' positives in the step."""
    exponent: NonNegative = 0.75
    """See popularity."""
    hard: NonNegative = 0.0
    """The weight of items that were retrieved for the position, and dropped before the ranker."""
    very_hard: NonNegative = 0.0
    """The weight of those that reached the ranker, and that it placed last."""
    hard_count: Count = 4
    """How many of each of those two kinds a position gets in a step."""
    mining: MiningConfig = MiningConfig()
    """Where they come from."""

    @model_validator(mode="after")
    def _some_source_is_on(self) -> Self:
        if not self.uniform + self.popularity + self.in_batch:
            raise ValueError("one of uniform, popularity and in_batch must be above 0.")
        return self

    @property
    def hard_shares(self) -> dict[int, float]:
        """The share of the loss of each kind that is on, by its position in `HARD_KINDS`."""
        total = self.uniform + self.popularity + self.in_batch + self.hard + self.very_hard
        return {
            kind: weight / total
            for kind, weight in enumerate([self.hard, self.very_hard])
            if weight
        }

    @property
    def draws(self) -> list[int]:
        """Of the three easy sources in order. They add up to `count`."""
        weights = np.array([0, self.uniform, self.popularity, self.in_batch])
        edges = np.round(weights.cumsum() / weights.sum() * self.count)
        return [int(size) for size in np.diff(edges)]


@dataclass
class Pool:
    """The negatives that a step's positives share."""

    items: np.ndarray
    """[N] distinct and sorted."""
    draws: np.ndarray
    """[N] how often each was drawn."""
    log_q: np.ndarray
    """[1, N] the log chance of being drawn at least once, or [users, N] with in-batch draws.

    It is +inf for a user who alone put the item in the pool, which removes it for that user.
    """


class Sampler(Protocol):
    """Draws a step's pool."""

    def sample(self, rng: np.random.Generator, positives: np.ndarray, owners: np.ndarray) -> Pool:
        """`positives` holds the step's items, one entry a copy, and `owners` their users."""


class NegativeSampler:
    """Draws from the configured mix of uniform, popular and in-batch negatives."""

    def __init__(self, config: NegativesConfig, frequencies: np.ndarray) -> None:
        """`frequencies` is [items]: the expected positives an epoch, after any re-sampling."""
        self._uniform, self._popular, self._in_batch = config.draws
        self._items = np.flatnonzero(frequencies)
        weights = np.where(frequencies > 0, frequencies**config.exponent, 0)
        self._cumulative = np.cumsum(weights[self._items] / weights.sum())
        self._log_missed = self._uniform * log_miss(np.array(1 / len(self._items)))
        self._log_missed = self._log_missed + self._popular * log_miss(weights / weights.sum())
        self._log_missed_by_a_positive = log_miss(frequencies / frequencies.sum())

    def sample(self, rng: np.random.Generator, positives: np.ndarray, owners: np.ndarray) -> Pool:
        uniform = rng.integers(len(self._items), size=self._uniform)
        popular = np.searchsorted(self._cumulative[:-1], rng.random(self._popular))
        lent = rng.choice(len(positives), min(self._in_batch, len(positives)), replace=False)
        drawn = np.concatenate([positives[lent], self._items[uniform], self._items[popular]])
        chances = self._log_missed.take, self._log_missed_by_a_positive.take
        return make_pool(drawn, owners[lent], owners.max() + 1, *chances)


def make_pool(
    drawn: np.ndarray,
    lenders: np.ndarray,
    users: int,
    log_missed: Callable[[np.ndarray], np.ndarray],
    log_missed_by_a_positive: Callable[[np.ndarray], np.ndarray],
) -> Pool:
    """The first draws are positives of the users `lenders`, and the rest are independent of them.

    The functions give items' log chances of being missed by those others, and by one positive.
    """
    items, columns, draws = np.unique(drawn, return_inverse=True, return_counts=True)
    if not len(lenders):
        return Pool(items, draws, log_hit(log_missed(items)[None]))
    # A user's own positives are in the batch for certain, so they are no sample for that user.
    own = np.zeros((users, len(items)), dtype=np.int32)
    np.add.at(own, (lenders, columns[: len(lenders)]), 1)
    from_others = len(lenders) - own.sum(axis=1, keepdims=True, dtype=np.float32)
    by_a_positive = log_missed_by_a_positive(items).astype(np.float32)
    log_q = log_hit(log_missed(items).astype(np.float32) + from_others * by_a_positive)
    return Pool(items, draws, np.where(own == draws, np.float32(np.inf), log_q))


def log_hit(log_missed: np.ndarray) -> np.ndarray:
    """Return log(1 - exp(x)): from the chance of no draw to that of at least one."""
    return np.log(np.maximum(-np.expm1(log_missed.astype(np.float32)), 1e-30))


def log_miss(chance: np.ndarray) -> np.ndarray:
    """Return the log chance that one draw misses."""
    return np.log1p(-np.minimum(chance, 1 - 1e-12))
