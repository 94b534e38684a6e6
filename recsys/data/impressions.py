"""What the log holds beside its positives: every item that was shown, and the funnel's rejects."""

from dataclasses import dataclass

import numpy as np

HARD_KINDS = ("hard", "very_hard")


@dataclass
class Impressions:
    """Every sound row of the log, clicked or not. Arrays are [n] unless they say otherwise."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    context_rows: np.ndarray
    parts: np.ndarray
    clicked: np.ndarray
    figures: np.ndarray
    """[n, F] the columns of `data.engagement`, with NaN where one is missing."""

    def where(self, keep: np.ndarray) -> Impressions:
        """The rows that a mask or indices pick."""
        return Impressions(*(column[keep] for column in vars(self).values()))

    def before(self, part: int) -> Impressions:
        return self.where(self.parts < part)


@dataclass
class Funnel:
    """Items that were retrieved for a user and then dropped, by user and time. All are [n]."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    kinds: np.ndarray
    """Positions in `HARD_KINDS`."""
