"""Slices of the targets (head, tail, cold) and of the users (new, short history, active)."""

import numpy as np

from recsys.data.dataset import Dataset
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.metrics import Hits
from recsys.evaluation.task import Task
from recsys.retrieval.exact import Ranking

OVERALL = "overall"
SLICES = ("head", "tail", "cold", "new_users", "short_history", "active_users")


def item_slices(dataset: Dataset, head_share: float) -> dict[str, np.ndarray]:
    """[items] masks that divide the catalogue."""
    counts = dataset.train_counts
    head = np.zeros(len(counts), dtype=bool)
    head[np.argsort(-counts, kind="stable")[: round(head_share * np.count_nonzero(counts))]] = True
    return {"head": head, "tail": ~head & (counts > 0), "cold": counts == 0}


def sliced_hits(
    dataset: Dataset, task: Task, ranking: Ranking, config: EvaluateConfig
) -> dict[str, Hits]:
    """The overall hits, then those of each slice that has a target.

    An item slice narrows the targets. The ranking is always that of the whole catalogue.
    """
    overall, lengths = task.hits(ranking), task.histories.lengths
    slices = {
        name: task.hits(ranking, mask)
        for name, mask in item_slices(dataset, config.head_share).items()
    }
    slices["new_users"] = overall.among(lengths == 0)
    slices["short_history"] = overall.among((lengths > 0) & (lengths <= config.short_history))
    slices["active_users"] = overall.among(lengths > config.short_history)
    return {OVERALL: overall} | {name: hits for name, hits in slices.items() if hits.targets.any()}
