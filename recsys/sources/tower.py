"""From user vectors to ranked items: exact or indexed search, the seen filter and repeat boosts."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from recsys.data.histories import Histories
from recsys.data.ragged import ranges
from recsys.data.repeats import Repeats
from recsys.models.towers import TwoTower
from recsys.sources.ranking import Ranking, rank_all, rank_among

MAX_EXTRA = 1024
"""The most extra candidates asked of an index to make up for filtered ones."""
PAIRS_AT_ONCE = 2**18


class VectorIndex(Protocol):
    """What the tower needs of a `retrieval.indexes.Index`."""

    def search(self, queries: np.ndarray, k: int) -> Ranking: ...


@dataclass
class Search:
    model: TwoTower
    item_vectors: Tensor
    """[items, d + 1]"""
    repeats: bool
    index: VectorIndex | None = None
    fills_short_lists: bool = True
    """Whether a list that the index leaves short is made again by exact search."""

    @torch.no_grad()
    def run(
        self,
        users: Tensor,
        histories: Histories,
        k: int,
        allowed: np.ndarray,
        denied: Histories | None = None,
    ) -> Ranking:
        """The best k of the items that the [items] mask allows, for [Q, d + 1] `users`."""
        is_boosted = self.model.repeat_boost is not None
        # A boost is no inner product, so the user's own items are scored apart.
        excluded = histories if is_boosted or not self.repeats else histories.last(0)
        excluded = excluded.followed_by(denied) if denied else excluded
        ranking = self.nearest(users, excluded, k, allowed)
        if not is_boosted:
            return ranking
        eligible = allowed[histories.items]
        if denied:
            eligible &= ~np.isin(histories.pairs, denied.pairs)
        return self._with_own_items(ranking, users, histories, eligible)

    def nearest(self, vectors: Tensor, excluded: Histories, k: int, allowed: np.ndarray) -> Ranking:
        if self.index is None:
            return self._exact(vectors, excluded, k, allowed)
        return self._indexed(self.index, vectors, excluded, k, allowed)

    def _exact(self, users: Tensor, excluded: Histories, k: int, allowed: np.ndarray) -> Ranking:
        if not allowed.any() or np.count_nonzero(allowed) > len(allowed) // 8:
            return rank_all(lambda block: users[block] @ self.item_vectors.T, allowed, excluded, k)
        # With few items allowed, gathering them beats scoring them all.
        vectors = self.item_vectors[np.flatnonzero(allowed)]
        return rank_among(lambda block: users[block] @ vectors.T, allowed, excluded, k)

    def _indexed(
        self, index: VectorIndex, users: Tensor, excluded: Histories, k: int, allowed: np.ndarray
    ) -> Ranking:
        share = np.count_nonzero(allowed) / len(allowed)
        if share * (k + MAX_EXTRA) < 2 * k:
            return self._exact(users, excluded, k, allowed)
        # The depth depends on the query alone, so that batching it changes nothing.
        extra = excluded.lengths + (k / share - k) * 2
        depths = k + np.minimum(np.exp2(np.ceil(np.log2(extra + 1))), MAX_EXTRA).astype(int)
        result = Ranking(np.empty((len(users), k), int), np.empty((len(users), k), np.float32))
        queries = users.cpu().numpy()
        for depth in set(depths.tolist()):
            rows = np.flatnonzero(depths == depth)
            found, own = index.search(queries[rows], depth), excluded.take(rows)
            cells = np.arange(len(rows))[:, None] << 32 | found.items
            is_own = np.isin(cells, own.pairs)
            found.scores[is_own | (found.items < 0) | ~allowed[found.items]] = -np.inf
            found = found.best(k)
            result.items[rows], result.scores[rows] = found.items, found.scores
        if self.fills_short_lists and len(short := np.flatnonzero(result.items[:, -1] < 0)):
            found = self._exact(users[short], excluded.take(short), k, allowed)
            result.items[short], result.scores[short] = found.items, found.scores
        return result

    def _with_own_items(
        self, ranking: Ranking, users: Tensor, histories: Histories, eligible: np.ndarray
    ) -> Ranking:
        assert self.model.repeat_boost is not None
        repeats, k = Repeats(histories), ranking.items.shape[1]
        events = np.flatnonzero(repeats.is_last & eligible)
        owners, items = histories.owners[events], histories.items[events].astype(np.int64)
        inputs = torch.from_numpy(repeats.inputs(events, histories.offsets[owners + 1]))
        scores = np.empty(len(events), dtype=np.float32)
        for start in range(0, len(events), PAIRS_AT_ONCE):
            span = slice(start, start + PAIRS_AT_ONCE)
            products = (users[owners[span]] * self.item_vectors[items[span]]).sum(1)
            scores[span] = (products + self.model.repeat_boost(inputs[span].to(users.device))).cpu()
        order = np.lexsort((-scores, owners))
        counts = np.bincount(owners, minlength=len(users))
        places = ranges(np.zeros_like(counts), counts)
        order, places = order[places < k], places[places < k]
        own = Ranking(np.full_like(ranking.items, -1), np.full_like(ranking.scores, -np.inf))
        own.items[owners[order], places] = items[order]
        own.scores[owners[order], places] = scores[order]
        both = np.hstack([ranking.items, own.items]), np.hstack([ranking.scores, own.scores])
        return Ranking(*both).best(k)
