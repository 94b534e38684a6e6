"""What one training step is given."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.models.fields import FieldInputs
from recsys.models.towers import UserInputs

SHAPE_STEP = 64
"""Sizes are rounded up to this, as CPU kernels for bfloat16 are compiled for each new shape."""


class Cursor(NamedTuple):
    """The next step to be taken."""

    epoch: int = 0
    step: int = 0


class Batch(NamedTuple):
    """P positions and N shared negatives, over the step's n distinct items."""

    items: FieldInputs
    trends: Tensor
    """[n, periods, K]"""
    users: UserInputs
    periods: Tensor
    """[P]"""
    arrivals: Tensor
    """[N] the first period in which each negative existed."""
    events: Tensor
    """[P] the dataset's flat events that the positions predict."""
    positives: Tensor
    """[P] rows of `items`."""
    weights: Tensor
    """[P], adding up to one on average over the devices."""
    negatives: Tensor
    """[N] rows of `items`."""
    draws: Tensor
    """[N]"""
    log_q: Tensor
    """[1, N], or [S, N] by the position's profile. +inf removes a column."""
    masked: Tensor
    """Flat cells of the [P, N] matrix."""
    repeat_cells: Tensor
    """Flat cells that get a repeat boost. The last column stands for the positive."""
    repeat_inputs: Tensor
    hard: Tensor
    """[kinds, P, H] rows of `items`, or -1: a position's own negatives, of the kinds in use."""


@dataclass
class Step:
    """A batch, and where in the run it is."""

    batch: Batch
    following: Cursor
    progress: float
    """From 0 to 1 over the whole run, at the middle of this step."""
    learning_rate: float
    seed: int

    @property
    def ends_epoch(self) -> bool:
        return self.following.step == 0


def padded(values: np.ndarray, size: int, filler: float = 0) -> Tensor:
    """With the last axis filled up to `size`."""
    filled = np.full((*values.shape[:-1], size), filler, dtype=values.dtype)
    filled[..., : values.shape[-1]] = values
    return torch.from_numpy(filled)
