"""From user vectors to ranked items: exact or indexed search, the seen filter and repeat boosts."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import find_pairs, ranges
from recsys.data.repeats import Repeats
from recsys.models.encoder import Encoder
from recsys.sources.base import Scores
from recsys.sources.ranking import Allowed, Ranking, rank_all, rank_among

MAX_EXTRA = 1024
"""The most extra candidates asked of an index to make up for filtered ones."""
PAIRS_AT_ONCE = 2**18
FEW_ITEMS = 2**15
"""When a filter leaves no more than this, scoring them all is faster than a deep search."""


class VectorIndex(Protocol):
    """What the tower needs of a `retrieval.indexes.Index`."""

    def search(self, queries: np.ndarray, k: int) -> Ranking: ...


@dataclass
class Search:
    """Finds the best items for user vectors."""

    encoder: Encoder
    item_vectors: np.ndarray
    """[items, d + 1]"""
    index: VectorIndex | None = None
    fills_short_lists: bool = True
    """Whether a list that the index leaves short is made again by exact search."""

    def scores(self, queries: Queries) -> TowerScores:
        """Embed the queries, and score their own items if the model boosts those."""
        users = self.encoder.users(queries, self.item_vectors)
        scores = TowerScores.of(self, users)
        if self.encoder.config["repeat_boost"]:
            scores.histories, scores.own = queries.histories, self._own(users, queries.histories)
        return scores

    def _own(self, users: np.ndarray, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted `pairs` of the histories, and their scores with the repeat boost."""
        repeats = Repeats(histories)
        events = np.flatnonzero(repeats.is_last)
        events = events[np.argsort(histories.pairs[events])]
        owners, items = histories.owners[events], histories.items[events].astype(np.int64)
        inputs = repeats.inputs(events, histories.offsets[owners + 1])
        scores = np.empty(len(events), dtype=np.float32)
        for start in range(0, len(events), PAIRS_AT_ONCE):
            span = slice(start, start + PAIRS_AT_ONCE)
            products = np.vecdot(users[owners[span]], self.item_vectors[items[span]])
            scores[span] = products + self.encoder.boosts(inputs[span])
        return owners << 32 | items, scores

    def nearest(self, users: np.ndarray, excluded: Histories, k: int, allowed: Allowed) -> Ranking:
        """Return the k allowed items that have the highest products with [Q, d + 1] `users`."""
        is_narrow = allowed.share * (k + MAX_EXTRA) < 2 * k
        if self.index is None or is_narrow or allowed.count <= FEW_ITEMS < len(allowed.mask) / 2:
            return self._exact(users, excluded, k, allowed)
        return self._indexed(self.index, users, excluded, k, allowed)

    def _exact(self, users: np.ndarray, excluded: Histories, k: int, allowed: Allowed) -> Ranking:
        if allowed.share > 1 / 4:
            vectors = self.item_vectors
            return rank_all(lambda block: users[block] @ vectors.T, allowed.mask, excluded, k)
        # With few items allowed, gathering them beats scoring them all.
        vectors = allowed.rows_of(self.item_vectors)
        return rank_among(lambda block: users[block] @ vectors.T, allowed.items, excluded, k)

    def _indexed(
        self, index: VectorIndex, users: np.ndarray, excluded: Histories, k: int, allowed: Allowed
    ) -> Ranking:
        # The depth depends on the query alone, so that batching it changes nothing.
        extra = excluded.lengths + (k / allowed.share - k) * 2
        depths = k + np.minimum(np.exp2(np.ceil(np.log2(extra + 1))), MAX_EXTRA).astype(int)
        result, pairs = Ranking.empty(len(users), k), np.sort(excluded.pairs)
        for depth in set(depths.tolist()):
            rows = np.flatnonzero(depths == depth)
            found = index.search(users[rows], depth)
            is_own = find_pairs(pairs, found.items, rows) >= 0
            found.scores[is_own | (found.items < 0) | ~allowed.mask[found.items]] = -np.inf
            result.put(rows, found.best(k))
        if self.fills_short_lists and len(short := np.flatnonzero(result.items[:, -1] < 0)):
            result.put(short, self._exact(users[short], excluded.take(short), k, allowed))
        return result


@dataclass
class TowerScores(Scores):
    """The tower's scores, which are computed only for the items that are asked about."""

    search: Search
    users: np.ndarray
    """[Q, d + 1]"""
    histories: Histories | None = None
    own: tuple[np.ndarray, np.ndarray] | None = None
    """With a repeat boost: the sorted `pairs` of the histories, and their boosted scores."""

    @classmethod
    def of(cls, search: Search, users: np.ndarray) -> TowerScores:
        return cls(np.zeros(0, dtype=int), users[:, :0], search, users)

    def retrieve(self, k: int, allowed: Allowed, excluded: Histories) -> Ranking:
        if self.own is None or self.histories is None:
            return self.search.nearest(self.users, excluded, k, allowed)
        # A boost is no inner product, so the user's own items are scored apart.
        ranking = self.search.nearest(self.users, self.histories.followed_by(excluded), k, allowed)
        pairs, scores = self.own
        eligible = allowed.mask[pairs & 0xFFFFFFFF] & ~np.isin(pairs, excluded.pairs)
        return _merged(ranking, pairs[eligible], scores[eligible])

    def at(self, candidates: np.ndarray) -> np.ndarray:
        return self.signals(candidates)[0]

    def signals(self, candidates: np.ndarray) -> list[np.ndarray]:
        """Return the score, and the part of it that is the item's prior."""
        vectors = self.search.item_vectors.take(candidates, axis=0)
        scores = (vectors @ self.users[:, :, None])[..., 0]
        if self.own:
            places = find_pairs(self.own[0], candidates)
            scores[places >= 0] = self.own[1][places[places >= 0]]
        return [scores, vectors[..., -1]]


def _merged(ranking: Ranking, pairs: np.ndarray, scores: np.ndarray) -> Ranking:
    """The best of a ranking and of some more sorted pairs of a query and an item."""
    (queries, k), owners = ranking.items.shape, pairs >> 32
    order, counts = np.lexsort((-scores, owners)), np.bincount(owners, minlength=queries)
    places = ranges(np.zeros_like(counts), counts)
    order, places, own = order[places < k], places[places < k], Ranking.empty(queries, k)
    own.items[owners[order], places] = pairs[order] & 0xFFFFFFFF
    own.scores[owners[order], places] = scores[order]
    return Ranking.merge([ranking, own], k)
