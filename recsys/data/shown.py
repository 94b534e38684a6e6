"""Giving each row that was shown and not chosen its part of the split."""

import numpy as np

from recsys.data.dataset import NEVER, Dataset, Part
from recsys.data.exposures import Exposures

Rows = dict[str, np.ndarray]


def exposures_of(dataset: Dataset, rows: Rows, parts: np.ndarray, shown: Rows) -> Exposures | None:
    """`rows` and `parts` are the positives'. None if they are all that there is to know."""
    if not (len(shown["user"]) or rows["figures"].size):
        return None
    users, items, times, contexts, figures = (
        np.concatenate([rows[name], shown[name]])
        for name in ("user", "item", "time", "context", "figures")
    )
    clicked = np.arange(len(users)) < len(parts)
    parts = np.concatenate([parts, _parts_of(dataset, shown)])
    exposures = Exposures(users, items, times, contexts, parts, clicked, figures)
    return exposures.where(parts != Part.END)


def held_out_from(dataset: Dataset, part: Part) -> np.ndarray:
    """[users] the time from which what a user does belongs to `part` or a later one."""
    if dataset.traits.cutoffs:
        return np.full(len(dataset.users), dataset.traits.cutoffs[part - 1])
    bounds, moments = dataset.bounds, np.full(len(dataset.users), NEVER)
    is_held = bounds[:, part] < bounds[:, Part.END]
    if dataset.traits.ordered:
        moments[is_held] = dataset.events.times[bounds[is_held, part]]
    moments[is_held & (bounds[:, Part.TRAIN] == bounds[:, part])] = -NEVER
    return moments


def _parts_of(dataset: Dataset, shown: Rows) -> np.ndarray:
    parts = shown["part"].copy()
    for part in (Part.VALIDATION, Part.TEST):
        is_late = shown["time"] >= held_out_from(dataset, part)[shown["user"]]
        parts[is_late & (parts < part)] = part
    if dataset.released is not None:
        first_part = dataset.released[shown["item"]]
        is_early = parts < first_part
        parts[is_early] = Part.END if dataset.traits.cutoffs else first_part[is_early]
    return parts
