"""The parts of an evaluation that are for looking at: curves, popularity bias and examples."""

from typing import Any

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.information import item_information
from recsys.evaluation.comparison import SERVED, Comparison
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.evaluate import Measurement
from recsys.evaluation.slices import OVERALL
from recsys.sources.base import TOWER

EXAMPLES, EXAMPLE_ITEMS = 6, 8
POPULARITY_BANDS = 5


def describe(comparison: Comparison, dataset: Dataset, config: EvaluateConfig) -> dict[str, Any]:
    """Return what the report shows beside the metrics."""
    systems, served = dict(comparison.test), comparison.test[SERVED]
    systems["best_baseline"] = systems[
        comparison.verdict[-1]["baseline"] if comparison.verdict else TOWER
    ]
    depths = np.unique([*np.geomspace(1, config.depth, 12).round().astype(int), *config.ks])
    return {
        "headline": config.headline,
        "verdict": comparison.verdict,
        "recall_at_k": [
            {"k": k}
            | {name: m.hits[OVERALL].by_user(f"recall@{k}").mean() for name, m in systems.items()}
            for k in depths.tolist()
        ],
        "popularity_bias": _popularity_bias(served, dataset, config.ks[0]),
        "information": _information(dataset),
        "examples": _examples(served, dataset),
    }


def _popularity_bias(test: Measurement, dataset: Dataset, k: int) -> list[dict[str, Any]]:
    """The shares of targets and of recommendations in each fifth of the items, and in cold ones."""
    counts = dataset.counts_before(test.fold.part)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    bands = np.minimum(ranks * POPULARITY_BANDS // np.count_nonzero(counts), POPULARITY_BANDS)
    shown = test.ranking.items[:, :k]
    shares = {
        name: np.bincount(bands[items], minlength=POPULARITY_BANDS + 1) / max(len(items), 1)
        for name, items in [("targets", test.fold.target_items), ("recommended", shown[shown >= 0])]
    }
    names = ["top 20%", "20-40%", "40-60%", "60-80%", "80-100%", "cold"]
    return [
        {"items": band} | {name: share[place] for name, share in shares.items()}
        for place, band in enumerate(names)
    ]


def _information(dataset: Dataset) -> list[dict[str, Any]]:
    """The mutual information between item features, as rows of a table."""
    names = [field.name for field in dataset.items.features.fields]
    matrix = item_information(dataset).round(6).tolist() if len(names) > 1 else []
    return [
        {"": name} | dict(zip(names, row, strict=True))
        for name, row in zip(names, matrix, strict=False)
    ]


def _examples(test: Measurement, dataset: Dataset) -> list[dict[str, Any]]:
    """Users spread over the range of history lengths, whatever their hits."""

    def title(item: int) -> str:
        return (dataset.titles and dataset.titles[item]) or dataset.items.ids[item]

    fold = test.fold
    by_length = np.argsort(fold.histories.lengths, kind="stable")
    picks = np.unique(np.linspace(0, 0.95 * (len(by_length) - 1), EXAMPLES).astype(int))
    examples = []
    for query in by_length[picks]:
        history = fold.histories.take(np.array([query]))
        targets = fold.target_items[fold.target_queries == query].tolist()
        shown = [item for item in test.ranking.items[query, :EXAMPLE_ITEMS].tolist() if item >= 0]
        examples.append(
            {
                "user": dataset.users.ids[fold.users[query]],
                "events": len(history.items),
                "history": [title(item) for item in history.items[-EXAMPLE_ITEMS:]],
                "recommended": [{"title": title(item), "hit": item in targets} for item in shown],
                "targets": [title(item) for item in targets[:EXAMPLE_ITEMS]],
            }
        )
    return examples
