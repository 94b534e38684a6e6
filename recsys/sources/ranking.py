"""Exact top-k over the whole catalogue, a block of queries at a time. It needs no FAISS."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import along_rows

CELLS_AT_ONCE = 2**22
MIN_QUERIES_AT_ONCE = 32
KEPT_BYTES = 2**23


@dataclass
class Ranking:
    """[Q, k] each, best first. Where fewer than k items exist, the rest are -1 and -inf."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> Ranking:
        return cls(np.full((queries, k), -1), np.full((queries, k), -np.inf, dtype=np.float32))

    @classmethod
    def stack(cls, blocks: Iterable[Ranking]) -> Ranking:
        """Join the rankings of consecutive blocks of queries."""
        items, scores = zip(*((block.items, block.scores) for block in blocks), strict=True)
        return cls(np.concatenate(items), np.concatenate(scores))

    @classmethod
    def merge(cls, rankings: Sequence[Ranking], k: int) -> Ranking:
        """Return the best k of several rankings of the same queries, which share no item."""
        items, scores = zip(*((each.items, each.scores) for each in rankings), strict=True)
        return cls(np.hstack(items), np.hstack(scores)).best(k)

    def put(self, rows: np.ndarray, others: Ranking) -> None:
        """Overwrite the lists of these queries."""
        self.items[rows], self.scores[rows] = others.items, others.scores

    def best(self, k: int) -> Ranking:
        """The first k by score, and by item where scores tie."""
        order = np.lexsort((self.items, -self.scores))[:, :k]
        scores = along_rows(self.scores, order)
        items = np.where(scores > -np.inf, along_rows(self.items, order), -1)
        missing = ((0, 0), (0, k - items.shape[1]))
        if not missing[1][1]:
            return Ranking(items, scores)
        return Ranking(
            np.pad(items, missing, constant_values=-1),
            np.pad(scores, missing, constant_values=-np.inf),
        )


class Allowed:
    """The items that may be returned. Many queries share one, so it keeps what follows from it."""

    def __init__(self, mask: np.ndarray) -> None:
        """`mask` is [items], and must not change afterwards."""
        self.mask, self.count = mask, int(np.count_nonzero(mask))
        self._rows: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def share(self) -> float:
        return self.count / len(self.mask)

    @cached_property
    def items(self) -> np.ndarray:
        """[count] sorted."""
        return np.flatnonzero(self.mask)

    def among(self, items: np.ndarray) -> Allowed:
        """Return those of these items that are allowed."""
        kept, mask = items[self.mask[items]], np.zeros(len(self.mask), dtype=bool)
        mask[kept] = True
        narrowed = Allowed(mask)
        if len(kept) == narrowed.count < len(mask) / 32:
            # Sorting a few is faster than searching the mask for them.
            narrowed.items = np.sort(kept)
        return narrowed

    def without(self, items: np.ndarray) -> Allowed:
        """Return the allowed items but these."""
        if not len(items):
            return self
        mask = self.mask.copy()
        mask[items] = False
        return Allowed(mask)

    def rows_of(self, table: np.ndarray) -> np.ndarray:
        """Return the allowed rows of an [items, ...] array."""
        if id(table) in self._rows:
            return self._rows[id(table)][1]
        rows = table.take(self.items, axis=0)
        if rows.nbytes <= KEPT_BYTES:
            # Keeping the table too means that no other array can take its id.
            self._rows[id(table)] = table, rows
        return rows


def rank_all(
    score: Callable[[slice], np.ndarray], allowed: np.ndarray, excluded: Histories, k: int
) -> Ranking:
    """Rank the items that the [items] mask allows, less each query's `excluded` ones.

    `score` gives the [block, items] scores of a slice of the queries, and they are overwritten.
    """
    size = max(MIN_QUERIES_AT_ONCE, CELLS_AT_ONCE // len(allowed))
    barred = None if allowed.all() else np.where(allowed, np.float32(0), np.float32(-np.inf))
    owners, blocks = excluded.owners, []
    for start in range(0, len(excluded), size):
        stop = min(start + size, len(excluded))
        block, own = score(slice(start, stop)), slice(*excluded.offsets[[start, stop]])
        if barred is not None:
            block += barred
        block[owners[own] - start, excluded.items[own]] = -np.inf
        items = top_k(block, k)
        blocks.append(Ranking(items, along_rows(block, items)))
    return Ranking.stack(blocks).best(k)


def rank_among(
    score: Callable[[slice], np.ndarray], items: np.ndarray, excluded: Histories, k: int
) -> Ranking:
    """As `rank_all`, where `score` has a column only for each of the [n] sorted `items`."""
    if not len(items):
        return Ranking.empty(len(excluded), k)
    columns = np.searchsorted(items[:-1], excluded.items)
    excluded = Histories(excluded.offsets, columns).where(items[columns] == excluded.items)
    ranking = rank_all(score, np.ones(len(items), dtype=bool), excluded, k)
    return Ranking(np.where(ranking.items >= 0, items[ranking.items], -1), ranking.scores)


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of the best k of each row of [Q, n], in any order.

    The best k lie in the k groups with the highest maxima, and a maximum is cheap.
    """
    queries, count = scores.shape
    size = int((count / k) ** 0.5)
    if count <= k:
        return np.broadcast_to(np.arange(count), scores.shape)
    if size < 4:
        # A selection slows down on many equal keys, as of items that score 0. A sort does not.
        return np.argsort(-scores)[:, :k]
    groups = count // size
    maxima = scores[:, : groups * size].reshape(queries, size, groups).max(1)
    members = top_k(maxima, k)[:, :, None] + np.arange(0, groups * size, groups)
    left_over = np.broadcast_to(np.arange(groups * size, count), (queries, count - groups * size))
    candidates = np.hstack([members.reshape(queries, -1), left_over])
    return along_rows(candidates, np.argpartition(-along_rows(scores, candidates), k)[:, :k])


def excluded_items(histories: Histories, repeats: bool, denied: Histories | None) -> Histories:
    """Return what each query may not get: its denied items and, without repeats, its positives."""
    seen = Histories.empty(len(histories)) if repeats else histories.positives
    return seen.followed_by(denied) if denied else seen
