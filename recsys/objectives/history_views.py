"""Augmenting a whole batch of histories at once, with CoSeRec's operators (Liu et al. 2021)."""

from dataclasses import replace

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of, owners_of
from recsys.objectives.contrast import OPERATORS, HistoryContrast

MASKED = -1
"""Stands for a hidden item."""
MASK, CROP, REORDER, SUBSTITUTE, INSERT = range(len(OPERATORS))


def augment(
    rng: np.random.Generator, histories: Histories, similar: np.ndarray, config: HistoryContrast
) -> Histories:
    """New histories, each changed by one random operator. `similar` is [items, k] neighbours."""
    lengths, owners = histories.lengths, histories.owners
    rates = np.array([getattr(config, name) for name in OPERATORS])
    allowed = (rates > 0) & (
        (lengths > config.short)[:, None] | (np.arange(len(rates)) >= SUBSTITUTE)
    )
    operators = (allowed * (1 + rng.random(allowed.shape))).argmax(axis=1)
    # A shuffle needs two events, and masking or cropping must leave one.
    sizes = np.maximum(rates[operators] * lengths, 1 + (operators == REORDER)).astype(int)
    sizes = np.minimum(sizes, lengths - (operators <= CROP)) * allowed.any(axis=1)

    places = np.arange(len(owners)) - histories.offsets[owners]
    draws, operator = rng.random(len(owners)), operators[owners]
    is_picked = np.empty(len(owners), dtype=bool)
    is_picked[np.argsort(owners + draws)] = places < sizes[owners]
    stretches = np.where(operators == CROP, lengths - sizes, sizes)
    into_stretch = places - rng.integers(lengths - stretches + 1)[owners]
    in_stretch = (into_stretch >= 0) & (into_stretch < stretches[owners])

    shuffled = np.flatnonzero(in_stretch & (operator == REORDER))
    items = histories.items.copy()
    items[shuffled] = items[shuffled[np.argsort((owners + draws)[shuffled])]]
    neighbours = similar[items, rng.integers(similar.shape[1], size=len(items))]
    items = np.where(is_picked & (operator == SUBSTITUTE), neighbours, items)
    items[is_picked & (operator == MASK)] = MASKED
    is_doubled = is_picked & (operator == INSERT)
    copies = is_doubled.astype(int) + (in_stretch | (operator != CROP))
    starts = offsets_of(copies)
    items = np.repeat(items, copies)
    items[starts[:-1][is_doubled]] = neighbours[is_doubled]
    return replace(histories.select(owners_of(copies), starts[histories.offsets]), items=items)
