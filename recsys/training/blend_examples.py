"""Asking a release about held-out events, to get what a blend learns from."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from recsys.blend.blend import Blend
from recsys.blend.candidates import Candidates
from recsys.blend.config import MIN_USERS, Learned
from recsys.blend.examples import Examples
from recsys.data.dataset import UNKNOWN, Dataset, Part
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import find_pairs, offsets_of
from recsys.evaluation.folds import Fold
from recsys.retrieval.queries import as_baskets
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.scorers import MODEL, TOGETHER
from recsys.sources.base import TOWER
from recsys.sources.neighbours import MAX_BASKET, Basket


def user_examples(
    rng: np.random.Generator, retriever: Retriever, dataset: Dataset, users: int
) -> list[Examples]:
    """Return the examples of a sample of the validation users whom the blend would answer."""
    fold, data = Fold.build(dataset, Part.VALIDATION, 10 * users), retriever.data
    asked = np.flatnonzero(retriever.scorers.answerers(data.queries(fold.users)) == MODEL)
    fold = fold.take(np.sort(rng.permutation(asked)[:users]))
    return _examples(rng, fold, retriever.candidates(data.queries(fold.users), 1, data.available))


def basket_blend(
    rng: np.random.Generator, retriever: Retriever, dataset: Dataset, config: Learned
) -> Blend | None:
    """Learn to find the rest of a validation basket from a random part of it.

    Returns None unless the log has baskets.
    """
    data = retriever.data
    if not (data.traits.strict and Basket().suits(data)):
        return None
    events = dataset.events.cut(*dataset.bounds[:, [Part.VALIDATION, Part.TEST]].T).positives
    baskets = replace(events, offsets=offsets_of(np.bincount(events.moments())))
    rows = np.flatnonzero((baskets.lengths > 1) & (baskets.lengths <= MAX_BASKET))
    if len(rows) < MIN_USERS:
        return None
    # With few baskets, each is asked about several times.
    rows = np.resize(rng.permutation(rows), min(config.users, 3 * len(rows)))
    count = len(rows)
    profiles, contexts = data.users.features.fields, data.queries(np.zeros(count, int)).contexts
    blank = Queries(
        baskets.take(rows), np.full(count, UNKNOWN), Features.encode(profiles, {}, count), contexts
    )
    queries = as_baskets(data, blank)
    given, targets = _divided(rng, queries.histories)
    fold = Fold(Part.VALIDATION, rows, given, targets.owners, targets.items.astype(np.int64))
    candidates = retriever.candidates(
        replace(queries, histories=given), 1, data.available, TOGETHER
    )
    examples = Examples.join(_examples(rng, fold, candidates))
    return config.learn(examples, TOWER).blend() if len(examples.users) >= MIN_USERS else None


def _divided(rng: np.random.Generator, baskets: Histories) -> tuple[Histories, Histories]:
    """Each basket as the items given and the rest. A cart is small more often than nearly full."""
    owners, lengths = baskets.owners, baskets.lengths
    sizes = np.maximum(lengths ** rng.random(len(baskets)), 1).astype(int)
    ranks = np.argsort(np.argsort(owners + rng.random(len(owners)))) - baskets.offsets[owners]
    return baskets.where(ranks < sizes[owners]), baskets.where(ranks >= sizes[owners])


def _examples(rng: np.random.Generator, fold: Fold, blocks: Iterable[Candidates]) -> list[Examples]:
    examples, start = [], 0
    for candidates in blocks:
        block = fold.take(start + np.arange(len(candidates.items)))
        pairs, start = block.target_queries << 32 | block.target_items, start + len(block.users)
        is_target = find_pairs(pairs, candidates.items) >= 0
        targets = np.bincount(block.target_queries, minlength=len(block.users))
        examples.append(Examples.sample(rng, candidates, block.users, is_target, targets))
    return examples
