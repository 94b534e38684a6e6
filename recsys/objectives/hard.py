"""Keeping a user's own items out of their hard negatives."""

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of

EVENTS_AT_ONCE = 2**18


def own_items(dataset: Dataset) -> Histories:
    """What each user chose or was shown in training, none of which may be their hard negative.

    The ranker has learned to reject what they skipped, so it would otherwise pick just those.
    """
    pairs = dataset.before(Part.VALIDATION).pairs
    if dataset.impressions:
        impressions = dataset.impressions.before(Part.VALIDATION)
        pairs = np.concatenate(
            [pairs, impressions.users.astype(np.int64) << 32 | impressions.items]
        )
    pairs = np.unique(pairs)
    offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(dataset.users)))
    return Histories(offsets, pairs & 0xFFFFFFFF)


def without_own(hard: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Remove from each list of hard negatives the items that its user chose or was shown."""
    own, owners, kept = own_items(dataset).pairs, dataset.events.owners, np.empty_like(hard)
    for start in range(0, len(hard), EVENTS_AT_ONCE):
        span = slice(start, start + EVENTS_AT_ONCE)
        pairs = owners[span, None, None] << 32 | hard[span]
        lists = np.where(own[np.searchsorted(own[:-1], pairs)] == pairs, -1, hard[span])
        kept[span] = np.take_along_axis(lists, np.argsort(lists < 0, kind="stable"), axis=2)
    return kept
