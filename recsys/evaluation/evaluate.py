"""Measuring a model on one part of a split, and the whole comparison with the baselines."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.baselines import Baselines
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.folds import Fold, Rank
from recsys.evaluation.intervals import bootstrap
from recsys.evaluation.metrics import Hits, catalogue_metrics, ranking_metrics
from recsys.evaluation.slices import AMONG_COLD, OVERALL, sliced_hits, unseen_items
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import Ranking

Metrics = dict[str, Any]


@dataclass
class Measurement:
    """One recommender on one fold."""

    fold: Fold
    ranking: Ranking
    hits: dict[str, Hits]
    """Overall, and by slice."""
    overall: Metrics
    slices: dict[str, Metrics]

    @classmethod
    def of(cls, dataset: Dataset, fold: Fold, rank: Rank, config: EvaluateConfig) -> "Measurement":
        available, unseen = dataset.available(fold.part), unseen_items(dataset, fold.part)
        ranking = rank(fold, available)
        hits = sliced_hits(dataset, fold, ranking, config)
        # With no more of them than a list holds, every one would be found.
        if unseen.sum() > config.depth and len((cold := fold.narrowed(unseen)).users):
            rows = np.searchsorted(fold.users, cold.users)
            hits[AMONG_COLD] = cold.hits(rank(cold, unseen)).spread(rows, len(fold.users))
        slices = {
            name: {"users": int(np.count_nonzero(found.targets))}
            | ranking_metrics(found, config.ks)
            for name, found in hits.items()
        }
        spread = catalogue_metrics(ranking.items, available, dataset.train_counts, config.ks)
        return cls(fold, ranking, hits, slices.pop(OVERALL) | spread, slices)


def measure(
    retriever: Retriever, dataset: Dataset, part: Part, config: EvaluateConfig
) -> Measurement:
    """`retriever` must know the dataset up to `part`, and no further."""

    def rank(fold: Fold, allowed: np.ndarray) -> Ranking:
        return retriever.rank(retriever.data.queries(fold.users), config.depth + 1, allowed)

    return Measurement.of(dataset, Fold.build(dataset, part, config.max_users), rank, config)


def measure_model(
    model: TwoTower, dataset: Dataset, part: Part, config: EvaluateConfig
) -> Measurement:
    """Measure the towers alone on one part, from the events before it."""
    retriever = Retriever(Release.build(model, ServingData.as_of(dataset, part)))
    return measure(retriever, dataset, part, config)


@dataclass
class Comparison:
    validation: Measurement
    test: Measurement
    baselines: dict[str, Measurement]
    """On the test part."""
    metrics: Metrics
    """In the layout of `reports/metrics.json`."""
    verdict: list[Metrics]
    """The model's lead over each baseline on each headline metric, with a paired interval."""


def compare(snapshot: Retriever, dataset: Dataset, config: EvaluateConfig) -> Comparison:
    validation = measure_model(snapshot.release.model, dataset, Part.VALIDATION, config)
    test = measure(snapshot, dataset, Part.TEST, config)
    metrics: Metrics = {
        "validation": validation.overall,
        "test": test.overall,
        "slices": {"validation": validation.slices, "test": test.slices},
        "baselines": {},
    }
    baselines, verdict = {}, []
    for name, setting, rank in Baselines(dataset, config).tuned():
        on_validation, baselines[name] = (
            Measurement.of(dataset, ours.fold, rank, config) for ours in (validation, test)
        )
        metrics["baselines"][name] = {
            "validation": on_validation.overall,
            "test": baselines[name].overall,
            "slices": {"test": baselines[name].slices},
            "setting": {key: value for key, value in setting.items() if value is not None},
        }
        for metric in config.headline:
            ours, theirs = (m.hits[OVERALL].by_user(metric) for m in (test, baselines[name]))
            row = {
                "baseline": name,
                "metric": metric,
                "model": ours.mean(),
                "theirs": theirs.mean(),
            }
            verdict.append(row | asdict(bootstrap(ours - theirs)))
    return Comparison(validation, test, baselines, metrics, verdict)
