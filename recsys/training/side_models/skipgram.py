"""Skip-gram with negative sampling, for Item2Vec and for group embeddings."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from recsys.data.histories import Histories
from recsys.models.fields import embedding
from recsys.training.optimizer import RowAdamW

PAIRS, POOL, NEGATIVES = 4096, 64, 5
"""A step's pairs share a pool of negatives, which weighs as much as `NEGATIVES` of them."""
WINDOW = 5
LEARNING_RATE, WEIGHT_DECAY = 0.03, 0.1
MIN_STEPS = 100


def skip_gram(
    histories: Histories,
    rows: np.ndarray,
    dimension: int,
    epochs: int,
    seed: int,
    ordered: bool,
    owner_rows: np.ndarray | None = None,
) -> Tensor:
    """A table of vectors in which items that lie near each other in a history agree.

    An item's vector is the sum of its [items, R] `rows`, in which -1 is none. With [users, R]
    `owner_rows`, half of the pairs are a user and one of their items, so users share the space.
    """
    rng, owners = np.random.default_rng(seed), histories.owners
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        size = max(rows.max(), 0 if owner_rows is None else owner_rows.max()) + 1
        table = embedding(int(size), dimension, scale=0.1)
    optimizer = RowAdamW(table, LEARNING_RATE, WEIGHT_DECAY)

    def vectors(bags: np.ndarray) -> Tensor:
        chosen = torch.from_numpy(bags)
        return (table(chosen.clamp(min=0)) * (chosen >= 0)[..., None]).sum(1)

    steps = max(MIN_STEPS, epochs * len(owners) // PAIRS)
    for step in range(steps):
        events = rng.integers(len(owners), size=PAIRS + POOL)
        items = vectors(rows[histories.items[events]])
        events = events[:PAIRS]
        starts, stops = histories.offsets[owners[events]], histories.offsets[owners[events] + 1]
        others = _nearby(rng, events, starts, stops, ordered)
        centres, counted = vectors(rows[histories.items[others]]), others != events
        if owner_rows is not None:
            centres = torch.cat(
                [vectors(owner_rows[owners[events[: PAIRS // 2]]]), centres[PAIRS // 2 :]]
            )
            counted[: PAIRS // 2] = True
        # With this shift, a product of vectors estimates the pair's pointwise mutual information.
        shift = np.log(NEGATIVES)
        losses = softplus(shift - (centres * items[:PAIRS]).sum(1))
        losses = losses + NEGATIVES * softplus(centres @ items[PAIRS:].T - shift).mean(1)
        optimizer.zero_grad()
        (losses * torch.from_numpy(counted)).mean().backward()
        optimizer.set_learning_rate(LEARNING_RATE * (1 - step / steps))
        optimizer.step()
    return table.weight.detach()


def _nearby(
    rng: np.random.Generator,
    events: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    ordered: bool,
) -> np.ndarray:
    """Another event of each one's history, or itself if there is none."""
    if ordered:
        starts, stops = np.maximum(starts, events - WINDOW), np.minimum(stops, events + WINDOW + 1)
    others = rng.integers(starts, np.maximum(stops - 1, starts + 1))
    return np.minimum(others + (others >= events), stops - 1)
