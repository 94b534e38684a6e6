"""Batches over only the new events, in which older events are context."""

import numpy as np

from recsys.data.ragged import run_starts
from recsys.training.batches.builder import Batches
from recsys.training.batches.windows import Windows, cut_windows, group_into_steps

STREAM_STEP = 128
"""Events in one step of an incremental update."""


class DayBatches(Batches):
    """The new events, shuffled."""

    def plan(self, rng: np.random.Generator) -> tuple[None, list[Windows]]:
        windows = self.windows_over(np.flatnonzero(self.dataset.weights))
        groups = group_into_steps(rng, windows, self.recipe.train.batch_size)
        return None, [windows.take(group) for group in groups]

    def windows_over(self, targets: np.ndarray) -> Windows:
        """Windows that end at each user's last of these sorted events, for the longest context."""
        offsets = self.dataset.events.offsets
        owners = np.searchsorted(offsets, targets, side="right") - 1
        is_first = run_starts(owners)
        users, first, last = owners[is_first], targets[is_first], targets[np.roll(is_first, -1)]
        length = self.recipe.model.max_length
        windows = cut_windows(None, offsets[users], last + 1, self.baskets, length)
        windows.first_target = np.maximum(windows.first_target, first[windows.users])
        windows.last_target = np.minimum(windows.last_target, last[windows.users] + 1)
        windows.users = users[windows.users]
        return windows.limited()


class StreamBatches(DayBatches):
    """The new events in time order, at a steady learning rate."""

    def plan(self, rng: np.random.Generator) -> tuple[None, list[Windows]]:
        targets = np.flatnonzero(self.dataset.weights)
        targets = targets[np.argsort(self.dataset.events.times[targets], kind="stable")]
        steps = np.array_split(targets, -(-len(targets) // STREAM_STEP))
        return None, [self.windows_over(np.sort(step)) for step in steps]

    def rate(self, progress: float) -> float:
        return 1.0
