"""A fitted blend: a small model that gives each candidate one score from all the sources."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from recsys.blend.candidates import Candidates
from recsys.sources.ranking import Ranking


class Blend(BaseModel):
    """With the F signals x of a candidate, and its user's G traits after a 1 as u, the score is

    `u @ linear @ x + relu(x @ hidden + u @ hidden_bias) @ output`.
    """

    sources: list[str]
    """Those whose signals it reads, in order. If there is one, its ranking passes through."""
    weights: dict[str, list[list[float]]] = {}
    """`linear` [1 + G, F], `hidden` [F, H], `hidden_bias` [1 + G, H] and `output` [H, 1]."""
    popularity_penalty: float = 0.0
    """This times log(1 + an item's events) is then taken from the score."""

    def rank(self, candidates: Candidates, k: int) -> Ranking:
        """Return the best k of the items that its sources proposed."""
        if len(self.sources) == 1:
            return candidates.alone(self.sources[0], k)
        scores = self.at(candidates)
        if len(self.sources) < len(candidates.scores):
            scores[~candidates.proposed(self.sources)] = -np.inf
        return candidates.ranked(scores, k)

    def at(self, candidates: Candidates) -> np.ndarray:
        """Return [Q, C] the score of each candidate."""
        signals = np.concatenate([candidates.signals[name] for name in self.sources])
        scores = self.scores(signals.transpose(1, 2, 0), candidates.traits)
        if self.popularity_penalty:
            scores -= self.popularity_penalty * np.log1p(
                candidates.data.recent[candidates.items, -1]
            )
        return scores

    def scores(self, signals: np.ndarray, traits: np.ndarray) -> np.ndarray:
        """Return [Q, C] from [Q, C, F] signals and [Q, G] traits."""
        traits, weights = np.insert(traits, 0, 1, axis=1), self._arrays
        hidden = signals @ weights["hidden"] + (traits @ weights["hidden_bias"])[:, None]
        linear = signals @ (traits @ weights["linear"])[..., None]
        return (linear + hidden.clip(0) @ weights["output"])[..., 0]

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.array(rows, dtype=np.float32) for name, rows in self.weights.items()}
        return arrays | {"output": arrays["output"].reshape(-1, 1)}
