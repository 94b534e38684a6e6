"""Requests as the arrays that the tower and the other sources read."""

from dataclasses import dataclass

import numpy as np

from recsys.data.features import Features
from recsys.data.histories import Histories


@dataclass
class Queries:
    """Q requests, as the model sees them."""

    histories: Histories
    id_rows: np.ndarray
    profiles: Features
    contexts: Features

    def __len__(self) -> int:
        return len(self.id_rows)

    @property
    def are_blank(self) -> np.ndarray:
        """[Q] True where a query has no history, no profile and no context."""
        blank = self.histories.lengths == 0
        if blank.any():
            blank &= self.profiles.are_missing & self.contexts.are_missing
        return blank

    def take(self, rows: np.ndarray) -> Queries:
        return Queries(
            self.histories.take(rows),
            self.id_rows[rows],
            self.profiles.take(rows),
            self.contexts.take(rows),
        )
