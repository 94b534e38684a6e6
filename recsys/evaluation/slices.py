"""Slices of the targets (head, tail, warm, cold) and of the users (new, short history, active)."""

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.folds import Fold
from recsys.evaluation.metrics import Hits
from recsys.sources.ranking import Ranking

OVERALL = "overall"
AMONG_COLD = "among_cold"
"""Targets with no event before their part, in a ranking of only such items."""
SLICES = ("head", "tail", "warm", "cold", AMONG_COLD, "new_users", "short_history", "active_users")


def item_slices(dataset: Dataset, head_share: float) -> dict[str, np.ndarray]:
    """[items] masks. Head and tail together are warm."""
    counts = dataset.train_counts
    head = np.zeros(len(counts), dtype=bool)
    head[np.argsort(-counts, kind="stable")[: round(head_share * np.count_nonzero(counts))]] = True
    return {"head": head, "tail": ~head & (counts > 0), "warm": counts > 0, "cold": counts == 0}


def unseen_items(dataset: Dataset, part: Part) -> np.ndarray:
    """[items] those that can be recommended in `part`, and have no event before it."""
    unseen = dataset.available(part) & (dataset.train_counts == 0)
    if part is Part.TEST:
        unseen[dataset.events.items[dataset.events_in(Part.VALIDATION)]] = False
    return unseen


def sliced_hits(
    dataset: Dataset, fold: Fold, ranking: Ranking, config: EvaluateConfig
) -> dict[str, Hits]:
    """The overall hits, then those of each slice that has a target.

    An item slice narrows the targets. The ranking is always that of the whole catalogue.
    """
    overall, lengths = fold.hits(ranking), fold.histories.lengths
    slices = {
        name: fold.hits(ranking, mask)
        for name, mask in item_slices(dataset, config.head_share).items()
    }
    slices["new_users"] = overall.among(lengths == 0)
    slices["short_history"] = overall.among((lengths > 0) & (lengths <= config.short_history))
    slices["active_users"] = overall.among(lengths > config.short_history)
    return {OVERALL: overall} | {name: hits for name, hits in slices.items() if hits.targets.any()}
