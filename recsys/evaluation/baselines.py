"""Simple recommenders that see what the model sees, and are tuned on validation.

Like the model's weights, neighbours come from training events. Like its trend inputs, counts run
up to the query under the time split.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import sparse

from recsys.data.dataset import Dataset, Part
from recsys.data.features import first_tokens
from recsys.data.histories import Histories
from recsys.data.neighbours import Neighbours
from recsys.data.trends import decayed_counts
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.folds import Fold, Rank
from recsys.sources.ranking import Ranking, rank_all, rank_among

TUNING_USERS = 2000
MIN_COLD_SHARE = 0.02
"""Of validation events. With fewer cold targets, a content baseline is not worth its time."""
HALF_LIVES = [None, *(1 / 2**power for power in range(2, 9))]
Setting = dict[str, Any]


@dataclass
class Baseline:
    grid: list[Setting]
    rank: Callable[..., Ranking]
    """Takes what a `Rank` does, and a setting as keywords."""


class Baselines:
    def __init__(self, dataset: Dataset, config: EvaluateConfig) -> None:
        self._dataset, self._config = dataset, config
        self._counts: dict[Part, np.ndarray] = {}

    def tuned(self) -> Iterator[tuple[str, Setting, Rank]]:
        """Each baseline that suits the data, with its best setting on validation."""
        fold = Fold.build(self._dataset, Part.VALIDATION, TUNING_USERS)
        for name, baseline in self._candidates().items():
            allowed = self._dataset.available(Part.VALIDATION)
            hits = [fold.hits(baseline.rank(fold, allowed, **setting)) for setting in baseline.grid]
            table = np.array([[h.by_user(m).mean() for m in self._config.headline] for h in hits])
            best = baseline.grid[(table / table.max(axis=0).clip(1e-12)).sum(axis=1).argmax()]
            yield name, best, partial(baseline.rank, **best)

    def _candidates(self) -> dict[str, Baseline]:
        traits = self._dataset.traits
        memories = [None, 32, 8, 2] if traits.ordered else [None]
        candidates = {"popularity": Baseline([{}], self._popular)}
        if traits.ordered and (traits.timed or traits.cutoffs):
            grid = [{"half_life": half_life} for half_life in HALF_LIVES[1:]]
            candidates["recent_popularity"] = Baseline(grid, self._popular)
        grid = [{"neighbours": n, "memory": m} for n, m in product((50, 200), memories)]
        candidates["item_knn"] = Baseline(grid, self._item_knn)
        if traits.repeats:
            grid = [{"memory": memory} for memory in (None, 512, 128, 32, 8)]
            candidates["buy_again"] = Baseline(grid, self._buy_again)
        if self._has_cold_targets():
            candidates["tf_idf"] = Baseline(
                [{"memory": memory} for memory in memories], self._content
            )
        return candidates

    def _has_cold_targets(self) -> bool:
        dataset = self._dataset
        is_cold = (
            dataset.train_counts[dataset.events.items[dataset.events_in(Part.VALIDATION)]] == 0
        )
        return bool(dataset.items.features.fields) and is_cold.mean() >= MIN_COLD_SHARE

    def _popular(self, fold: Fold, allowed: np.ndarray, half_life: float | None = None) -> Ranking:
        """`half_life` is a share of the training events."""
        counts = np.where(allowed, self._popularity(fold.part, half_life), -1)
        # No list reaches further down than its length and the user's own items.
        reach = self._config.depth + 1 + fold.histories.lengths.max()
        leading = np.zeros_like(allowed)
        leading[np.argsort(-counts, kind="stable")[:reach]] = True
        scores = torch.from_numpy(counts[leading & allowed])
        return rank_among(
            lambda block: scores.repeat(block.stop - block.start, 1),
            *(leading & allowed, self._excluded(fold), self._config.depth + 1),
        )

    def _item_knn(
        self, fold: Fold, allowed: np.ndarray, neighbours: int, memory: int | None
    ) -> Ranking:
        items = np.unique(fold.histories.items)
        nearest, cosines = self._neighbours.of(items, neighbours)
        stored = cosines.ravel(), nearest.ravel(), np.arange(len(items) + 1) * neighbours
        similar = sparse.csr_array(stored, (len(items), len(allowed)))
        weights = self._remembered(fold.histories, memory)[:, items]
        return self._rank_filled(fold, allowed, lambda block: (weights[block] @ similar).toarray())

    def _buy_again(self, fold: Fold, allowed: np.ndarray, memory: int | None) -> Ranking:
        weights = self._remembered(fold.histories, memory)
        return self._rank_filled(fold, allowed, lambda block: weights[block].toarray())

    def _content(self, fold: Fold, allowed: np.ndarray, memory: int | None) -> Ranking:
        profiles, items = self._remembered(fold.histories, memory) @ self._tf_idf, self._tf_idf
        return self._rank_filled(
            fold, allowed, lambda block: (items @ profiles[block].toarray().T).T.copy()
        )

    def _rank_filled(
        self, fold: Fold, allowed: np.ndarray, score: Callable[[slice], Any]
    ) -> Ranking:
        """Popularity breaks ties, and fills the list of a user with too little history."""
        counts = self._popularity(fold.part, 1 / 16 if self._dataset.traits.cutoffs else None)
        fill = torch.from_numpy(counts / counts.max() * 1e-3)
        return rank_all(
            lambda block: torch.from_numpy(score(block)).add_(fill),
            *(allowed, self._excluded(fold), self._config.depth + 1),
        )

    def _excluded(self, fold: Fold) -> Histories:
        return fold.histories.last(0) if self._dataset.traits.repeats else fold.histories

    def _popularity(self, part: Part, half_life: float | None) -> np.ndarray:
        dataset = self._dataset
        part = part if dataset.traits.cutoffs else Part.VALIDATION
        if part not in self._counts:
            events = (
                np.array([share or np.inf for share in HALF_LIVES]) * dataset.train_counts.sum()
            )
            self._counts[part] = decayed_counts(
                dataset.before(part), len(dataset.items), events
            ).T.copy()
        return self._counts[part][HALF_LIVES.index(half_life)]

    def _remembered(self, histories: Histories, memory: int | None) -> Any:
        """[Q, items], in which an event's weight halves with every `memory` later events."""
        owners = histories.owners
        later = histories.offsets[owners + 1] - 1 - np.arange(len(owners))
        weights = np.exp2(-later / (memory or np.inf)).astype(np.float32)
        shape = (len(histories), len(self._dataset.items))
        return sparse.csr_array((weights, (owners, histories.items)), shape=shape)

    @cached_property
    def _tf_idf(self) -> Any:
        """[items, columns] of unit length, or zero for an item with no known feature."""
        features, trained = self._dataset.items.features, self._dataset.train_counts > 0
        present = (matrix := features.matrix()).astype(bool)
        rarity = np.log((1 + trained.sum()) / (1 + present[trained].sum(axis=0))) + 1
        rarity[first_tokens(features.fields)] = 0
        matrix = matrix.multiply(rarity)
        norms = np.sqrt(matrix.power(2).sum(axis=1)).clip(1e-12)
        return matrix.multiply(1 / norms[:, None]).tocsr().astype(np.float32)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._dataset.before(Part.VALIDATION), len(self._dataset.items), 200)
