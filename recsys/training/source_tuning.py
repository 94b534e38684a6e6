"""Choosing each source's `auto` values by how well it does alone on validation."""

from collections.abc import Mapping

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.sources.base import FittedSource, Scorer, Source, blocks_of
from recsys.sources.ranking import Allowed, Ranking, excluded_items

USERS = 1500
METRICS, DEPTH = ("ndcg@10", "recall@50"), 50


def tuned_sources(
    sources: Mapping[str, Source], dataset: Dataset, data: ServingData
) -> dict[str, FittedSource]:
    """Fit the sources to `data`, which is as of validation, each with the best of its grid."""
    fold, tuned = Fold.build(dataset, Part.VALIDATION, USERS), {}
    for name, source in sources.items():
        arrays, grid = source.fit(data), [source.fill(**values) for values in source.grid(data)]
        if any(choice != grid[0] for choice in grid):
            table = np.array([_figures(choice.load(arrays, data), fold, data) for choice in grid])
            grid = [grid[(table / table.max(axis=0).clip(1e-12)).sum(axis=1).argmax()]]
        tuned[name] = FittedSource(grid[0], arrays)
    return tuned


def _figures(score: Scorer, fold: Fold, data: ServingData) -> list[float]:
    rankings, allowed = [], Allowed(data.available)
    for rows in blocks_of(len(fold.users), len(data.items), DEPTH):
        queries = data.queries(fold.users[rows])
        excluded = excluded_items(queries.histories, data.traits.repeats, None)
        rankings.append(score(queries).retrieve(DEPTH + 1, allowed, excluded))
    hits = fold.hits(Ranking.stack(rankings))
    return [float(hits.by_user(metric).mean()) for metric in METRICS]
