"""Re-sampling of positives: more copies of tail items, fewer of head items."""

import numpy as np

MAX_COPIES = 10.0


def sampling_rates(counts: np.ndarray, exponent: float) -> np.ndarray:
    """[items] the expected copies of each of an item's positives.

    Rates follow `counts ** -exponent`, and keep the size of an epoch unless the cap binds.
    """
    rates = np.maximum(counts, 1.0) ** -exponent
    return np.minimum(rates * counts.sum() / (rates @ counts), MAX_COPIES)


def draw_copies(draws: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Whole numbers whose expectations are `rates`, from uniform `draws`."""
    return np.floor(rates + draws).astype(np.int64)
