"""Slices of the targets (head, tail, warm, cold) and of the users (new, short history, active)."""

import numpy as np

from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.folds import Fold
from recsys.evaluation.metrics import Hits
from recsys.sources.ranking import Ranking

OVERALL = "overall"
AMONG_COLD = "among_cold"
"""Targets with no event before their part, in a ranking of only such items."""
SLICES = ("head", "tail", "warm", "cold", AMONG_COLD, "new_users", "short_history", "active_users")


def item_slices(counts: np.ndarray, head_share: float) -> dict[str, np.ndarray]:
    """Return [items] masks, from the counts before the part. Head and tail together are warm."""
    head = np.zeros(len(counts), dtype=bool)
    head[np.argsort(-counts, kind="stable")[: round(head_share * np.count_nonzero(counts))]] = True
    return {"head": head, "tail": ~head & (counts > 0), "warm": counts > 0, "cold": counts == 0}


def sliced_hits(
    items: dict[str, np.ndarray], fold: Fold, ranking: Ranking, config: EvaluateConfig
) -> dict[str, Hits]:
    """The overall hits, then those of each slice that has a target.

    An item slice narrows the targets. The ranking is always that of the whole catalogue.
    """
    overall, lengths = fold.hits(ranking), fold.histories.lengths
    slices = {name: fold.hits(ranking, mask) for name, mask in items.items()}
    slices["new_users"] = overall.among(lengths == 0)
    slices["short_history"] = overall.among((lengths > 0) & (lengths <= config.short_history))
    slices["active_users"] = overall.among(lengths > config.short_history)
    return {OVERALL: overall} | {name: hits for name, hits in slices.items() if hits.targets.any()}
