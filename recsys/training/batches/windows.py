"""One epoch's examples: histories cut into windows, with every event a target exactly once."""

from dataclasses import dataclass

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of, owners_of, ranges, run_starts

MAX_TARGETS = 4096
"""Of one window, which bounds the size of a step."""


@dataclass
class Windows:
    """All fields are [n]. Events are flat indices, and each range leaves out its stop."""

    users: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    """The events that the history encoder reads."""
    first_target: np.ndarray
    last_target: np.ndarray
    """The events whose latest visible event lies in the window."""

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray) -> Windows:
        return Windows(*(column[rows] for column in vars(self).values()))

    def limited(self, targets: int = MAX_TARGETS) -> Windows:
        """With 1 to this many targets each: a window before a huge basket is used several times."""
        copies = np.maximum(-((self.first_target - self.last_target) // targets), 0)
        windows = self.take(owners_of(copies))
        windows.first_target += ranges(np.zeros_like(copies), copies) * targets
        windows.last_target = np.minimum(windows.last_target, windows.first_target + targets)
        return windows


class Baskets:
    """Runs of a user's events that share a time, and so may not see each other."""

    def __init__(self, events: Histories, moments: np.ndarray | None) -> None:
        """`moments` is [events], equal within a basket. With None, each event is alone."""
        self._edges = None
        if moments is not None:
            is_edge = np.append(run_starts(moments), True)
            is_edge[events.offsets] = True
            self._edges = np.flatnonzero(is_edge)

    def start_of(self, events: np.ndarray) -> np.ndarray:
        if self._edges is None:
            return events
        return self._edges[np.searchsorted(self._edges, events, side="right") - 1]

    def stop_of(self, events: np.ndarray) -> np.ndarray:
        if self._edges is None:
            return events + 1
        return self._edges[np.searchsorted(self._edges, events, side="right")]


def cut_windows(
    rng: np.random.Generator | None,
    starts: np.ndarray,
    stops: np.ndarray,
    baskets: Baskets,
    length: int,
) -> Windows:
    """Cut each user's [start, stop) into the fewest windows of `length`, at a random phase.

    With no `rng`, the last window is a full one.
    """
    users = np.flatnonzero(stops > starts)
    starts, stops = starts[users], stops[users]
    inputs_end = baskets.start_of(stops - 1)
    counts = np.maximum(-((starts - inputs_end) // length), 1)
    slack = counts * length - (inputs_end - starts)
    origins = starts - (rng.integers(slack + 1) if rng else slack)
    owners = owners_of(counts)
    edges = origins[owners] + ranges(np.zeros_like(counts), counts) * length
    start = np.maximum(edges, starts[owners])
    stop = np.minimum(edges + length, inputs_end[owners])
    first_target = np.where(start == starts[owners], start, baskets.stop_of(start))
    return Windows(users[owners], start, stop, first_target, baskets.stop_of(stop))


def group_into_steps(rng: np.random.Generator, windows: Windows, size: int) -> list[np.ndarray]:
    """Rows of `windows`, shuffled, in groups of about `size` targets."""
    order = rng.permutation(len(windows))
    costs = np.maximum(windows.last_target - windows.first_target, windows.stop - windows.start)
    before = offsets_of(costs[order])
    steps = before[:-1] * max(1, round(before[-1] / size)) // before[-1]
    return np.split(order, np.flatnonzero(np.diff(steps)) + 1)
