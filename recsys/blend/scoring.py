"""Everything that scores one block of queries, from which any number of lists can be drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from recsys.blend.blend import Blend
from recsys.blend.candidates import Candidates
from recsys.data.histories import Histories
from recsys.data.serving_data import ServingData
from recsys.sources.base import TOWER, Scores
from recsys.sources.ranking import Allowed, Ranking
from recsys.sources.tower import TowerScores

COSINE_PER_LOGIT = 0.1
"""About the temperature of a tower's softmax, at which its scores are read as odds."""
Raise = Callable[[np.ndarray, float], np.ndarray]
"""From scores, and a factor on their odds, to the new scores."""


def raised_logits(scores: np.ndarray, factor: float) -> np.ndarray:
    """For a blend's scores."""
    return scores + np.float32(np.log(factor))


def raised_cosines(scores: np.ndarray, factor: float) -> np.ndarray:
    """For the tower's."""
    return scores + np.float32(COSINE_PER_LOGIT * np.log(factor))


def raised_counts(scores: np.ndarray, factor: float) -> np.ndarray:
    """For counts. One is added first, so that an item with no event can rise too."""
    return (scores + 1) * np.float32(factor) - 1


@dataclass
class Scoring:
    """The scores of Q queries, by one source or by several under a blend."""

    scores: dict[str, Scores]
    blend: Blend | None
    raised: Raise
    data: ServingData
    histories: Histories
    excluded: Histories
    """What each query may not get."""
    proposals: list[dict[str, Ranking]] = field(default_factory=list)
    """What each source proposed, for each call of `ranked` so far."""

    def ranked(self, allowed: Allowed, k: int, with_spares: bool = False) -> Ranking:
        """Return the best k allowed items or, `with_spares`, as many more as come cheaply."""
        if self.blend is None:
            [(name, scores)] = self.scores.items()
            ranking = scores.retrieve(k * (1 + with_spares), allowed, self.excluded)
            self.proposals.append({name: ranking})
            return ranking
        candidates = Candidates.gather(
            self.scores, self.histories, self.data, k, allowed, self.excluded
        )
        self.proposals.append({name: candidates.rankings[name] for name in self.blend.sources})
        return self.blend.rank(candidates, max(k, candidates.items.shape[1] * with_spares))

    def at(self, items: np.ndarray) -> np.ndarray:
        """Return the scores of [Q, C] items, whether or not they would be proposed."""
        if self.blend and self.blend.weights:
            return self.blend.at(Candidates.of(items, {}, self.scores, self.histories, self.data))
        return self.scores[self.blend.sources[0] if self.blend else next(iter(self.scores))].at(
            items
        )

    def affinities(self, row: int, items: np.ndarray) -> np.ndarray:
        """Return how well [n] items suit one query by the tower alone, as logits."""
        if not isinstance(tower := self.scores.get(TOWER), TowerScores):
            return np.zeros(len(items))
        return tower.search.item_vectors[items] @ tower.users[row] / COSINE_PER_LOGIT
