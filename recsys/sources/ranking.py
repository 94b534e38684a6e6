"""Exact top-k over the whole catalogue, a block of queries at a time. It needs no FAISS."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recsys.data.histories import Histories

CELLS_AT_ONCE = 2**22
MIN_QUERIES_AT_ONCE = 32


@dataclass
class Ranking:
    """[Q, k] each, best first. Where fewer than k items exist, the rest are -1 and -inf."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Ranking":
        return cls(np.full((queries, k), -1), np.full((queries, k), -np.inf, dtype=np.float32))

    @classmethod
    def stack(cls, blocks: Iterable["Ranking"]) -> "Ranking":
        """Join the rankings of consecutive blocks of queries."""
        items, scores = zip(*((block.items, block.scores) for block in blocks), strict=True)
        return cls(np.vstack(items), np.vstack(scores))

    def best(self, k: int) -> "Ranking":
        """The first k by score, and by item where scores tie."""
        order = np.lexsort((self.items, -self.scores))[:, :k]
        scores = np.take_along_axis(self.scores, order, axis=1)
        items = np.where(scores > -np.inf, np.take_along_axis(self.items, order, axis=1), -1)
        missing = ((0, 0), (0, k - items.shape[1]))
        if not missing[1][1]:
            return Ranking(items, scores)
        return Ranking(
            np.pad(items, missing, constant_values=-1),
            np.pad(scores, missing, constant_values=-np.inf),
        )


def rank_all(
    score: Callable[[slice], Tensor], allowed: np.ndarray, excluded: Histories, k: int
) -> Ranking:
    """Rank the items that the [items] mask allows, less each query's `excluded` ones.

    `score` gives the [block, items] scores of a slice of the queries, and they are overwritten.
    """
    size = max(MIN_QUERIES_AT_ONCE, CELLS_AT_ONCE // len(allowed))
    barred = None if allowed.all() else torch.from_numpy(np.where(allowed, 0, -np.inf)).float()
    cells = torch.from_numpy(excluded.owners % size * len(allowed) + excluded.items)
    scores, items = [], []
    for start in range(0, len(excluded), size):
        stop = min(start + size, len(excluded))
        block = score(slice(start, stop))
        if barred is not None:
            block += barred.to(block.device)
        own = cells[excluded.offsets[start] : excluded.offsets[stop]]
        block.view(-1).index_fill_(0, own.to(block.device), -torch.inf)
        found = top_k(block, min(k, len(allowed)))
        scores.append(found[0].cpu().numpy())
        items.append(found[1].cpu().numpy())
    return Ranking(np.concatenate(items), np.concatenate(scores)).best(k)


def rank_among(
    score: Callable[[slice], Tensor], chosen: np.ndarray, excluded: Histories, k: int
) -> Ranking:
    """As `rank_all`, where `score` has a column only for each item that the [items] mask picks."""
    items, excluded = np.flatnonzero(chosen), excluded.where(chosen[excluded.items])
    excluded.items = np.searchsorted(items, excluded.items)
    ranking = rank_all(score, chosen[items], excluded, k)
    return Ranking(np.where(ranking.items >= 0, items[ranking.items], -1), ranking.scores)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` of [Q, n] in any order, several times faster on a CPU.

    The best k lie in the k groups with the highest maxima, and a maximum is cheap.
    """
    queries, count = scores.shape
    size = int((count / k) ** 0.5)
    if size < 4:
        return scores.topk(k, sorted=False)
    groups = count // size
    maxima = scores[:, : groups * size].view(queries, size, groups).amax(1)
    steps = torch.arange(0, groups * size, groups, device=scores.device)
    members = (top_k(maxima, k)[1][:, :, None] + steps).flatten(1)
    left_over = torch.arange(groups * size, count, device=scores.device).expand(queries, -1)
    candidates = torch.cat([members, left_over], dim=1)
    best, places = scores.gather(1, candidates).topk(k, sorted=False)
    return best, candidates.gather(1, places)


def excluded_items(histories: Histories, repeats: bool, denied: Histories | None) -> Histories:
    """Return what each query may not get: its denied items and, without repeats, its positives."""
    seen = Histories.empty(len(histories)) if repeats else histories.positives
    return seen.followed_by(denied) if denied else seen
