"""Sources that give every user the same scores: popularity, and what is trending."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.common.settings import AUTO, Auto, Positive
from recsys.common.storage import Columns
from recsys.data.histories import Histories
from recsys.data.ragged import find_pairs
from recsys.data.serving_data import ServingData
from recsys.data.trends import HALF_LIVES, trend_inputs
from recsys.sources.base import Scorer, Scores, Source
from recsys.sources.ranking import Allowed, Ranking


@dataclass
class SharedScores(Scores):
    """One row of scores for all items."""

    order: np.ndarray
    """[items] best first."""
    figures: np.ndarray
    """[signals, items]"""

    @classmethod
    def of(cls, values: np.ndarray, figures: list[np.ndarray]) -> SharedScores:
        order, stacked = np.argsort(-values, kind="stable"), np.array(figures, dtype=np.float32)
        items = np.arange(len(values), dtype=np.int32)
        return cls(
            items, values[None].astype(np.float32, copy=False), order.astype(np.int32), stacked
        )

    def retrieve(self, k: int, allowed: Allowed, excluded: Histories) -> Ranking:
        # No list reaches further down than its length and the query's excluded items.
        reach = k + excluded.lengths.max(initial=0)
        leading = self.order[: int(2 * reach / max(allowed.share, 1e-9))]
        leading = leading[allowed.mask[leading]][:reach]
        if len(leading) < min(reach, allowed.count):
            leading = self.order[allowed.mask[self.order]][:reach]
        leading = leading[self.values[0, leading] > self.floor]
        is_free = find_pairs(np.sort(excluded.pairs), np.tile(leading, (len(excluded), 1))) < 0
        scores = np.where(is_free, self.values[0, leading], -np.inf)
        return Ranking(np.broadcast_to(leading, scores.shape), scores).best(k)

    def signals(self, candidates: np.ndarray) -> list[np.ndarray]:
        return list(self.figures[:, candidates])


class Popularity(Source):
    """The items with most positives of all time."""

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        counts = np.bincount(data.histories.positives.items, minlength=len(data.items))
        scores = SharedScores.of(counts, [np.log(counts + 0.5), counts == 0])
        return lambda _: scores


class Trending(Source):
    """The items that most people have had lately. The blend reads their counts at every speed."""

    half_life: Auto[Positive] = AUTO
    """As a share of the events. The nearest of 1/2048, 1/512, 1/128, 1/32, 1/8 and 1 is taken."""

    def suits(self, data: ServingData) -> bool:
        return data.traits.ordered and bool(data.traits.timed or data.traits.cutoffs)

    def grid(self, data: ServingData) -> list[dict[str, Any]]:
        return [{"half_life": share} for share in HALF_LIVES[::-1].tolist()]

    def fit(self, data: ServingData) -> Columns:
        first = np.full(len(data.items), np.iinfo(np.int64).max)
        np.minimum.at(first, data.histories.items, data.histories.times)
        return {"first_times": first}

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        ages = data.ages(arrays["first_times"])
        ages = np.pad(ages, (0, len(data.items) - len(ages)))
        figures = [
            *np.roll(trend_inputs(data.recent.T), -self._speed, axis=0),
            np.log(ages + 0.002),
        ]
        scores = SharedScores.of(self.counts(data), figures)
        return lambda _: scores

    def counts(self, data: ServingData) -> np.ndarray:
        """Return [items] decayed counts of people."""
        return data.recent[:, self._speed]

    @property
    def _speed(self) -> int:
        return int(np.abs(np.log(HALF_LIVES / self.half_life)).argmin())
