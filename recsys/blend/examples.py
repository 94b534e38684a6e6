"""What a blend learns from: candidates as of a cutoff, and which of them were chosen after it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.blend.candidates import Candidates
from recsys.sources.base import TOWER

KEPT = 128
"""Of a query's candidates: those that were chosen, and a sample of the others."""
TARGET_POWER = 0.75
"""A chosen item weighs its user's number of targets to minus this, as metrics are means by user."""


@dataclass
class Examples:
    """N queries that had a target among their candidates."""

    users: np.ndarray
    """[N]"""
    traits: np.ndarray
    """[N, G]"""
    weights: np.ndarray
    """[N, KEPT], which is 0 for a candidate that was not chosen."""
    counts: np.ndarray
    """[N, KEPT] how many candidates each stands for, or 0 for a place that is left over."""
    signals: dict[str, np.ndarray]
    """Each source's [N, KEPT, signals]."""

    @classmethod
    def sample(
        cls,
        rng: np.random.Generator,
        candidates: Candidates,
        users: np.ndarray,
        is_target: np.ndarray,
        targets: np.ndarray,
    ) -> Self:
        """`is_target` is [Q, C], and `targets` counts each query's, proposed or not."""
        is_listed = candidates.items >= 0
        ranks = np.argsort(np.argsort(-np.where(is_listed, candidates.signals[TOWER][0], -np.inf)))
        # Priority sampling, in which the candidates that the tower ranks high are likelier.
        chances = np.minimum(KEPT / 4 / (1 + ranks), 1)
        keys = np.where(is_target, 0, rng.random(chances.shape) / chances)
        is_surplus = is_target & (np.cumsum(is_target, axis=1) > KEPT // 2)
        keys = np.where(is_listed & ~is_surplus, keys, np.inf)
        keys = np.pad(keys, ((0, 0), (0, KEPT + 1)), constant_values=np.inf)
        rows = np.flatnonzero(is_target.any(axis=1))[:, None]
        order = np.argsort(keys[rows[:, 0]], kind="stable")[:, : KEPT + 1]
        is_kept, threshold = np.isfinite(keys[rows, order[:, :-1]]), keys[rows, order[:, -1:]]
        kept = rows, np.where(is_kept, order[:, :-1], 0)
        counts = np.where(is_target[kept], 1, 1 / np.minimum(chances[kept] * threshold, 1))
        return cls(
            users[rows[:, 0]],
            candidates.traits[rows[:, 0]],
            (is_target[kept] * is_kept / targets[rows] ** TARGET_POWER).astype(np.float32),
            (counts * is_kept).astype(np.float32),
            {
                name: np.moveaxis(signals, 0, 2)[kept].astype(np.float16)
                for name, signals in candidates.signals.items()
            },
        )

    @classmethod
    def join(cls, parts: list[Examples]) -> Examples:
        names = ("users", "traits", "weights", "counts")
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        signals = {n: np.concatenate([part.signals[n] for part in parts]) for n in parts[0].signals}
        return cls(**columns, signals=signals)

    def where(self, keep: np.ndarray) -> Examples:
        signals = {name: values[keep] for name, values in self.signals.items()}
        columns = self.users, self.traits, self.weights, self.counts
        users, traits, weights, counts = (column[keep] for column in columns)
        return Examples(users, traits, weights, counts, signals)

    def gains(self, scores: np.ndarray) -> np.ndarray:
        """Return [N] the discounted gain of each query's list under [N, KEPT] scores."""
        # A chosen item comes last among equal scores.
        order = np.lexsort((self.weights, -scores))
        ranks = np.cumsum(np.take_along_axis(self.counts, order, axis=1), axis=1)
        return (np.take_along_axis(self.weights, order, axis=1) / np.log2(1 + ranks.clip(1))).sum(1)
