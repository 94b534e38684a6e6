"""Finding the least search effort at which an index agrees with exact search."""

import logging
import time
from dataclasses import dataclass

import numpy as np

from recsys.models.inference import Queries
from recsys.retrieval.exact import Ranking
from recsys.retrieval.indexes import Index, IndexConfig
from recsys.retrieval.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.settings import AUTO

logger = logging.getLogger(__name__)
TUNING_QUERIES = 1000


@dataclass
class Trial:
    effort: int
    overlap: float
    milliseconds: float
    """For each query. It differs between runs, so no tracked output holds it."""


def overlaps(found: Ranking, exact: Ranking) -> np.ndarray:
    """[Q] the share of each exact list that was found. Items that tie with its last one count."""
    listed = exact.items >= 0
    lowest = np.where(listed, exact.scores, np.inf).min(axis=1, keepdims=True)
    matched = (found.scores >= lowest - 1e-6).sum(axis=1)
    return np.where(listed.any(axis=1), matched / listed.sum(axis=1).clip(1), 1).clip(max=1)


def tune(config: IndexConfig, index: Index, release: Release, queries: Queries) -> list[Trial]:
    """Leave `index.effort` at the first that beats the overlap by two standard errors."""
    if not queries.are_blank.all():
        # These get popular items whatever the index does, which would flatter it.
        queries = queries.take(np.flatnonzero(~queries.are_blank))
    exact, indexed = Retriever(release), Retriever(release, index)
    users, k = exact.embed(queries), min(config.k, len(release.item_vectors))
    expected = exact.rank(queries, k, users=users)
    trials = []
    for index.effort in config.efforts if config.effort == AUTO else [config.effort]:
        start = time.perf_counter()
        found = indexed.rank(queries, k, users=users)
        milliseconds = (time.perf_counter() - start) / len(queries) * 1000
        shares = overlaps(found, expected)
        trials.append(Trial(index.effort, float(shares.mean()), milliseconds))
        if shares.mean() - 2 * shares.std() / len(shares) ** 0.5 >= config.overlap:
            break
    if trials[-1].overlap < config.overlap:
        logger.warning(
            "The index reaches an overlap of only %.3f, short of index.overlap (%s). Use another "
            "index.name, or raise index.effort.",
            trials[-1].overlap,
            config.overlap,
        )
    return trials
