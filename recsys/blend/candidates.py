"""The items that the sources propose for a block of queries, and what the blend reads of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import find_pairs
from recsys.data.serving_data import ServingData
from recsys.sources.base import TOWER, Scores
from recsys.sources.ranking import Allowed, Ranking

DEPTH = 64
"""How many items a source proposes, or k if that is more. The tower proposes twice as many."""


@dataclass
class Candidates:
    """Up to C items for each of Q queries."""

    items: np.ndarray
    """[Q, C], with -1 in the places that are left over."""
    rankings: dict[str, Ranking]
    """What each source proposed."""
    scores: dict[str, Scores]
    traits: np.ndarray
    """[Q, G] what the blend knows of each user, by which it weighs the sources."""
    data: ServingData

    @classmethod
    def gather(
        cls,
        scores: dict[str, Scores],
        histories: Histories,
        data: ServingData,
        k: int,
        allowed: Allowed,
        excluded: Histories,
    ) -> Candidates:
        """Ask each source for its best items, and keep each item once."""
        rankings = {
            name: found.retrieve(max(k, DEPTH * (1 + (name == TOWER))), allowed, excluded)
            for name, found in scores.items()
        }
        items = np.sort(np.hstack([ranking.items for ranking in rankings.values()]))
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        width = np.count_nonzero(items >= 0, axis=1).max(initial=1)
        return cls.of(np.sort(items)[:, -width:], rankings, scores, histories, data)

    @classmethod
    def of(
        cls,
        items: np.ndarray,
        rankings: dict[str, Ranking],
        scores: dict[str, Scores],
        histories: Histories,
        data: ServingData,
    ) -> Candidates:
        return cls(items, rankings, scores, _user_traits(histories, data), data)

    @cached_property
    def signals(self) -> dict[str, np.ndarray]:
        """Each source's [signals, Q, C]."""
        found = {name: scores.signals(self.items) for name, scores in self.scores.items()}
        return {name: np.array(signals, dtype=np.float32) for name, signals in found.items()}

    def ranked(self, values: np.ndarray, k: int) -> Ranking:
        """Return the best k candidates by [Q, C] values."""
        return Ranking(self.items, np.where(self.items >= 0, values, -np.inf)).best(k)

    def alone(self, name: str, k: int) -> Ranking:
        """Return one source's ranking. Popularity breaks its ties, and fills its short lists."""
        if name == TOWER:
            return self.rankings[name].best(k)
        scores = self.scores[name].at(self.items)
        fill = self.data.popularity[self.items].astype(float)
        fill /= fill + 1
        return self.ranked(np.where(scores > 0, scores * (1 + 1e-9 * fill), fill - 1), k)

    def proposed(self, names: Iterable[str]) -> np.ndarray:
        """Return [Q, C] True where one of these sources proposed the item."""
        items = np.sort(np.hstack([self.rankings[name].items for name in names]))
        pairs = np.arange(len(items))[:, None] << 32 | items
        return find_pairs(pairs[items >= 0], self.items) >= 0


def _user_traits(histories: Histories, data: ServingData) -> np.ndarray:
    """Return [Q, 3]: how long each history is, how old its end, and how much of it is repeats."""
    lengths = histories.lengths
    ends = np.append(histories.times, 0)[histories.offsets[1:] - 1]
    distinct = np.bincount(np.unique(histories.pairs) >> 32, minlength=len(histories))
    columns = [
        np.log1p(lengths),
        np.log(np.where(lengths > 0, data.ages(ends), 1) + 0.002) * bool(data.traits.cutoffs),
        np.log((lengths + 1) / (distinct + 1)),
    ]
    return np.stack(columns, axis=1).astype(np.float32)
