"""From user vectors to ranked items: exact or indexed search, the seen filter and repeat boosts."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

from recsys.data.histories import Histories
from recsys.data.ragged import find_pairs, ranges
from recsys.data.repeats import Repeats
from recsys.models.towers import TwoTower
from recsys.sources.base import Scores
from recsys.sources.ranking import Ranking, rank_all, rank_among

MAX_EXTRA = 1024
"""The most extra candidates asked of an index to make up for filtered ones."""
PAIRS_AT_ONCE = 2**18


class VectorIndex(Protocol):
    """What the tower needs of a `retrieval.indexes.Index`."""

    def search(self, queries: np.ndarray, k: int) -> Ranking: ...


@dataclass
class Search:
    """Finds the best items for user vectors."""

    model: TwoTower
    item_vectors: Tensor
    """[items, d + 1]"""
    index: VectorIndex | None = None
    fills_short_lists: bool = True
    """Whether a list that the index leaves short is made again by exact search."""

    @torch.no_grad()
    def run(
        self, users: Tensor, histories: Histories, k: int, allowed: np.ndarray, excluded: Histories
    ) -> Ranking:
        """The best k of the items that the [items] mask allows, for [Q, d + 1] `users`."""
        if self.model.repeat_boost is None:
            return self.nearest(users, excluded, k, allowed)
        # A boost is no inner product, so the user's own items are scored apart.
        ranking = self.nearest(users, histories.followed_by(excluded), k, allowed)
        pairs, scores = self.own_scores(users, histories)
        eligible = allowed[pairs & 0xFFFFFFFF] & ~np.isin(pairs, excluded.pairs)
        return _merged(ranking, pairs[eligible], scores[eligible])

    @torch.no_grad()
    def own_scores(self, users: Tensor, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted `pairs` of the histories, and their scores with the repeat boost."""
        assert self.model.repeat_boost is not None
        repeats = Repeats(histories)
        events = np.flatnonzero(repeats.is_last)
        events = events[np.argsort(histories.pairs[events])]
        owners, items = histories.owners[events], histories.items[events].astype(np.int64)
        inputs = torch.from_numpy(repeats.inputs(events, histories.offsets[owners + 1]))
        scores = np.empty(len(events), dtype=np.float32)
        for start in range(0, len(events), PAIRS_AT_ONCE):
            span = slice(start, start + PAIRS_AT_ONCE)
            products = (users[owners[span]] * self.item_vectors[items[span]]).sum(1)
            scores[span] = (products + self.model.repeat_boost(inputs[span].to(users.device))).cpu()
        return owners << 32 | items, scores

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


@dataclass
class TowerScores(Scores):
    """The tower's scores, which are computed only for the items that are asked about."""

    search: Search
    users: Tensor
    """[Q, d + 1]"""
    histories: Histories

    @classmethod
    def of(cls, search: Search, users: Tensor, histories: Histories) -> "TowerScores":
        return cls(np.zeros(0, dtype=int), np.zeros((len(users), 0)), search, users, histories)

    def retrieve(self, k: int, allowed: np.ndarray, excluded: Histories) -> Ranking:
        return self.search.run(self.users, self.histories, k, allowed, excluded)

    def at(self, candidates: np.ndarray) -> np.ndarray:
        return self.signals(candidates)[0]

    def signals(self, candidates: np.ndarray) -> list[np.ndarray]:
        """Return the score, and the part of it that is the item's prior."""
        rows = torch.from_numpy(candidates.clip(0)).to(self.users.device)
        vectors = embedding(rows, self.search.item_vectors)
        scores = (vectors @ self.users[:, :, None])[..., 0].cpu().numpy()
        if self.search.model.repeat_boost is not None:
            pairs, boosted = self.search.own_scores(self.users, self.histories)
            places = find_pairs(pairs, candidates)
            scores[places >= 0] = boosted[places[places >= 0]]
        return [scores, vectors[..., -1].cpu().numpy()]


def _merged(ranking: Ranking, pairs: np.ndarray, scores: np.ndarray) -> Ranking:
    """The best of a ranking and of some more sorted pairs of a query and an item."""
    (queries, k), owners = ranking.items.shape, pairs >> 32
    order, counts = np.lexsort((-scores, owners)), np.bincount(owners, minlength=queries)
    places = ranges(np.zeros_like(counts), counts)
    order, places, own = order[places < k], places[places < k], Ranking.empty(queries, k)
    own.items[owners[order], places] = pairs[order] & 0xFFFFFFFF
    own.scores[owners[order], places] = scores[order]
    both = np.hstack([ranking.items, own.items]), np.hstack([ranking.scores, own.scores])
    return Ranking(*both).best(k)
