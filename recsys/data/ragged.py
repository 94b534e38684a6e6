"""Index arithmetic for rows of unequal length, kept flat beside their offsets."""

import numpy as np

AT_ONCE = 2**21


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """[n] lengths to [n + 1] offsets."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def owners_of(lengths: np.ndarray) -> np.ndarray:
    """The row of each flat element.

    >>> owners_of(np.array([2, 0, 1]))
    array([0, 0, 2])
    """
    return np.arange(len(lengths)).repeat(lengths)


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every `range(start, stop)`, end to end.

    >>> ranges(np.array([5, 0]), np.array([7, 3]))
    array([5, 6, 0, 1, 2])
    """
    if len(starts) == 1:
        # A lone request passes here several times.
        return np.arange(starts[0], stops[0], dtype=np.int64)
    lengths = stops - starts
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def points_in_ranges(
    points: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Index pairs (range, point) with `start <= point < stop`. `points` is sorted."""
    first, last = np.searchsorted(points, starts), np.searchsorted(points, stops)
    return owners_of(last - first), ranges(first, last)


class Timeline:
    """Finds moments in rows that are sorted by owner and then by time."""

    def __init__(self, owners: np.ndarray, times: np.ndarray) -> None:
        self._moments, ranks = np.unique(times, return_inverse=True)
        self._keys = owners.astype(np.int64) << 32 | ranks

    def before(self, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each owner, the flat index at which their strictly earlier rows end."""
        ranks = np.searchsorted(self._moments, times)
        return np.searchsorted(self._keys, owners.astype(np.int64) << 32 | ranks)


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """[n] True wherever any key differs from the element before."""
    changed = np.zeros(len(keys[0]), dtype=bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def spans(count: int) -> list[slice]:
    """Divide the events of a large log, so that arithmetic on them needs no arrays as long."""
    return [slice(start, start + AT_ONCE) for start in range(0, count, AT_ONCE)]


def round_up(size: int, multiple: int) -> int:
    """Return the least multiple that is at least `size`."""
    return -(-size // multiple) * multiple


def find_pairs(
    pairs: np.ndarray, candidates: np.ndarray, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return where each of [Q, C] items is among sorted `row << 32 | item` pairs, or -1.

    The [Q] `rows` count from 0 unless they are given.
    """
    wanted = (np.arange(len(candidates)) if rows is None else rows)[:, None] << 32 | candidates
    if not len(pairs):
        return np.full(wanted.shape, -1)
    places = pairs[:-1].searchsorted(wanted)
    return np.where(pairs[places] == wanted, places, -1)


def along_rows(table: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return [Q, k] each row's own `columns` of [Q, n], faster than `np.take_along_axis` does."""
    return table[np.arange(len(table))[:, None], columns]
