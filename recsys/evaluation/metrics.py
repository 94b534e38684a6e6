"""Ranking metrics, averaged by user, and measures of how a catalogue is used."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from recsys.common.errors import suggest

RANKING_METRICS = ("recall", "hit_rate", "ndcg", "mrr")
MAX_K = 1000


def check_metric(name: str, kinds: Sequence[str] = RANKING_METRICS, noun: str = "metric") -> str:
    """Return a name such as `ndcg@10`, or raise a `ValueError` for a wrong one."""
    kind, _, k = name.partition("@")
    if kind not in kinds:
        raise ValueError(f"{kind!r} is no {noun}. {suggest(kind, kinds)}")
    if not (re.fullmatch(r"[1-9]\d*", k) and int(k) <= MAX_K):
        raise ValueError(f"write a depth from 1 to {MAX_K}, as in {kind}@10.")
    return name


RankingMetric = Annotated[str, AfterValidator(lambda name: check_metric(name))]


@dataclass
class Hits:
    """Which of the ranked items were targets."""

    found: np.ndarray
    """[Q, k] True where the item at that rank is a target."""
    targets: np.ndarray
    """[Q] how many targets each query has."""

    def among(self, queries: np.ndarray) -> Hits:
        """Only the queries that the [Q] mask picks keep their targets."""
        return Hits(self.found, self.targets * queries)

    def spread(self, rows: np.ndarray, queries: int) -> Hits:
        """As these `rows` of more queries, of which the others have no target."""
        hits = Hits(
            np.zeros((queries, self.found.shape[1]), dtype=bool), np.zeros(queries, dtype=int)
        )
        hits.found[rows], hits.targets[rows] = self.found, self.targets
        return hits

    def by_user(self, metric: str) -> np.ndarray:
        """A metric such as `ndcg@10` for each query that has a target."""
        kind, depth = metric.split("@")
        k, asked = int(depth), self.targets > 0
        found, targets = self.found[asked, :k], self.targets[asked]
        discounts = 1 / np.log2(np.arange(2, k + 2))
        match kind:
            case "recall":
                return found.sum(axis=1) / targets
            case "hit_rate":
                return found.any(axis=1).astype(float)
            case "mrr":
                return found.any(axis=1) / (found.argmax(axis=1) + 1)
            case _:
                ideal = np.cumsum(discounts)[np.minimum(targets, k) - 1]
                return (found * discounts).sum(axis=1) / ideal


def ranking_metrics(hits: Hits, ks: Iterable[int]) -> dict[str, float]:
    """Empty if no query has a target."""
    names = [f"{kind}@{k}" for k in ks for kind in RANKING_METRICS] if hits.targets.any() else []
    return {name: float(hits.by_user(name).mean()) for name in names}


def catalogue_metrics(
    ranked: np.ndarray, available: np.ndarray, counts: np.ndarray, ks: Iterable[int]
) -> dict[str, float]:
    """Coverage, novelty and Gini of [Q, k] ranked items, given [items] training `counts`."""
    surprise = -np.log2((counts[available] + 1) / (counts[available] + 1).sum())
    metrics = {}
    for k in ks:
        top = ranked[:, :k]
        shown = np.bincount(top[top >= 0], minlength=len(counts))[available]
        if not (total := shown.sum()):
            continue
        ranks = np.arange(1, len(shown) + 1)
        metrics[f"coverage@{k}"] = np.count_nonzero(shown) / len(shown)
        metrics[f"novelty@{k}"] = (shown * surprise).sum() / total
        metrics[f"gini@{k}"] = (2 * ranks - len(shown) - 1) @ np.sort(shown) / (len(shown) * total)
    return {name: float(value) for name, value in metrics.items()}
