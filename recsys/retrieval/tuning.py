"""Finding the least search effort at which an index agrees with exact search."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recsys.common.settings import AUTO
from recsys.data.queries import Queries
from recsys.releases.release import Release
from recsys.retrieval.indexes import Index, IndexConfig, save_index
from recsys.sources.ranking import Allowed, Ranking, excluded_items
from recsys.sources.tower import Search

logger = logging.getLogger(__name__)
TUNING_QUERIES = 1000


@dataclass
class Trial:
    """How an index did at one effort."""

    effort: int
    overlap: float
    milliseconds: float
    """For each query. It differs between runs, so no tracked output holds it."""


def overlaps(found: Ranking, exact: Ranking) -> np.ndarray:
    """[Q] the share of each exact list that was found. Items that tie with its last one count."""
    listed = exact.items >= 0
    lowest = np.where(listed, exact.scores, np.inf).min(axis=1, keepdims=True)
    matched = (found.scores >= lowest - 1e-5).sum(axis=1)
    return np.where(listed.any(axis=1), matched / listed.sum(axis=1).clip(1), 1).clip(max=1)


def tune(
    config: IndexConfig, index: Index, release: Release, queries: Queries, most: float = np.inf
) -> list[Trial]:
    """Leave `index.effort` at the first that beats the overlap by two standard errors.

    No effort past `most` is tried.
    """
    if not queries.are_blank.all():
        # These get popular items, and never reach the index.
        queries = queries.take(np.flatnonzero(~queries.are_blank))
    data, k = release.data, min(config.k, len(release.item_vectors))
    scores = Search(release.encoder, release.item_vectors).scores(queries)
    asked = k, Allowed(data.available), excluded_items(queries.histories, data.traits.repeats, None)
    expected = scores.retrieve(*asked)
    # An effort so low that exact search has to step in must not look perfect.
    scores.search = replace(scores.search, index=index, fills_short_lists=False)
    trials = []
    efforts = [effort for effort in config.efforts if effort <= most]
    for index.effort in efforts if config.effort == AUTO else [config.effort]:
        start = time.perf_counter()
        found = scores.retrieve(*asked)
        milliseconds = (time.perf_counter() - start) / len(queries) * 1000
        shares = overlaps(found, expected)
        trials.append(Trial(index.effort, float(shares.mean()), milliseconds))
        if shares.mean() - 2 * shares.std() / len(shares) ** 0.5 >= config.overlap:
            break
    return trials


def write_index(
    config: IndexConfig, release: Release, folder: Path, queries: Queries | None = None
) -> list[Trial]:
    """Build, tune and save an index. By default it is tuned on a sample of the stored users."""
    if queries is None:
        active = np.flatnonzero(release.data.histories.lengths)
        sample = np.random.default_rng(0).permutation(active)[:TUNING_QUERIES]
        queries = release.data.queries(sample)
    items = len(release.item_vectors)
    choices = [*filter(None, [config.shortcut(items)]), (config.suited_to(items), np.inf)]
    for config, most in choices:
        index = config.build(release.item_vectors)
        trials = tune(config, index, release, queries, most)
        if trials[-1].overlap >= config.overlap:
            break
    else:
        logger.warning(
            "The index reaches an overlap of only %.3f, short of index.overlap (%s). Use another "
            "index.name, or raise index.effort.",
            trials[-1].overlap,
            config.overlap,
        )
    tuning = [{"effort": trial.effort, "overlap": trial.overlap} for trial in trials]
    save_index(config, index, folder, tuning=tuning)
    summary = "%s index: overlap %.3f with exact search at effort %d."
    logger.info(summary, type(config).__name__, trials[-1].overlap, trials[-1].effort)
    return trials
