"""Packing whole histories into shared rows, in place of padding each to the longest."""

from bisect import bisect_left, insort

import numpy as np

from recsys.data.histories import Histories
from recsys.data.ragged import ranges, round_up

GAP_BUCKETS = 32
MIN_WIDTH = 48


def pack(histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    """Return the [4, R, W] fields of `towers.Packed`, and the flat slot of each history's start."""
    lengths = histories.lengths
    width = round_up(max(lengths.max(initial=1), min(MIN_WIDTH, len(histories.items))), 8)
    starts, rows = _best_fit(lengths, int(width))
    slots = ranges(starts, starts + lengths)
    grid = np.zeros((4, rows * width), dtype=np.int64)
    grid[:3, slots] = histories.items, slots - np.repeat(starts, lengths), gap_buckets(histories)
    grid[3, slots] = histories.columns.get("types", 0)
    return grid.reshape(4, rows, width), starts


def gap_buckets(histories: Histories) -> np.ndarray:
    """[events] 0 for an unknown gap, 1 for none, then one more as the seconds double."""
    events = np.arange(len(histories.items))
    doublings = np.ceil(np.log2(1 + histories.seconds_between(events - 1, events)))
    buckets = np.fmax(np.minimum(1 + doublings, GAP_BUCKETS - 1), 0).astype(np.int64)
    buckets[histories.offsets[:-1][histories.lengths > 0]] = 0
    return buckets


def _best_fit(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Longest first, each into the fullest row that has room."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    room = [(width, 0)]
    rows, placed = 1, []
    for length in lengths[order].tolist():
        found = bisect_left(room, (length, 0))
        if found < len(room):
            free, row = room.pop(found)
        else:
            free, row, rows = width, rows, rows + 1
        placed.append((row + 1) * width - free)
        insort(room, (free - length, row))
    starts = np.zeros(len(lengths), dtype=np.int64)
    starts[order] = placed
    return starts, rows
