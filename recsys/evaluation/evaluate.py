"""Measuring a model or a Retriever on one part of a split."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.folds import Fold
from recsys.evaluation.metrics import Hits, catalogue_metrics, ranking_metrics
from recsys.evaluation.slices import AMONG_COLD, OVERALL, item_slices, sliced_hits
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import Ranking

Metrics = dict[str, Any]
RankEach = Callable[[Fold, np.ndarray], dict[str, Ranking]]
"""Several systems, which rank for a fold's queries the items that an [items] mask allows."""


@dataclass
class Measurement:
    """One system on one fold."""

    fold: Fold
    ranking: Ranking
    hits: dict[str, Hits]
    """Overall, and by slice."""
    overall: Metrics
    slices: dict[str, Metrics]


def measure_each(
    rank: RankEach, dataset: Dataset, part: Part, config: EvaluateConfig
) -> dict[str, Measurement]:
    """Measure several systems on the same users of one part."""
    fold, counts = Fold.build(dataset, part, config.max_users), dataset.counts_before(part)
    available, items = dataset.available(part), item_slices(counts, config.head_share)
    unseen, among_cold, measurements = available & items["cold"], {}, {}
    # With no more of them than a list holds, every one would be found.
    if unseen.sum() > config.depth and len((cold := fold.narrowed(unseen)).users):
        rows = np.searchsorted(fold.users, cold.users)
        for name, ranking in rank(cold, unseen).items():
            among_cold[name] = {AMONG_COLD: cold.hits(ranking).spread(rows, len(fold.users))}
    for name, ranking in rank(fold, available).items():
        hits = sliced_hits(items, fold, ranking, config) | among_cold.get(name, {})
        slices = {
            key: {"users": int(np.count_nonzero(found.targets))} | ranking_metrics(found, config.ks)
            for key, found in hits.items()
        }
        overall = slices.pop(OVERALL) | catalogue_metrics(
            ranking.items, available, counts, config.ks
        )
        measurements[name] = Measurement(fold, ranking, hits, overall, slices)
    return measurements


def measure(
    retriever: Retriever, dataset: Dataset, part: Part, config: EvaluateConfig
) -> Measurement:
    """Measure what a Retriever serves. It must know the dataset up to `part`, and no further."""

    def rank(fold: Fold, allowed: np.ndarray) -> dict[str, Ranking]:
        return {"": retriever.rank(retriever.data.queries(fold.users), config.depth + 1, allowed)}

    return measure_each(rank, dataset, part, config)[""]


def measure_model(
    model: TwoTower, dataset: Dataset, part: Part, config: EvaluateConfig
) -> Measurement:
    """Measure the towers alone on one part, from the events before it."""
    retriever = Retriever(Release.build(model, ServingData.as_of(dataset, part)))
    return measure(retriever, dataset, part, config)
