"""What a release records beside what it serves: its updates, and the lists of its test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.data.histories import Histories

Rows = dict[str, dict[str, Any]]
"""By id: the `features` of a table's row, and its `title` and `listed` time."""


@dataclass
class Journal:
    """What updates have added since the pipeline built a release. A retrain replays it."""

    events: Histories
    """By the release's users and items, with the column `weights`."""
    items: Rows
    users: Rows

    def followed_by(self, later: Journal) -> Journal:
        count = max(len(self.events), len(later.events))
        events = self.events.extended(count).followed_by(later.events.extended(count))
        return Journal(events, self.items | later.items, self.users | later.users)

    def without(self, is_kept: np.ndarray, ids: list[str]) -> Journal:
        """Keep only the users that the mask picks, whose ids are among `ids`."""
        events, kept = self.events.extended(max(len(is_kept), len(self.events))), set(ids)
        users = {id_: row for id_, row in self.users.items() if id_ in kept}
        is_kept = np.pad(is_kept, (0, len(events) - len(is_kept)), constant_values=True)
        return Journal(events.where(np.repeat(is_kept, events.lengths)), self.items, users)


@dataclass
class Tested:
    """The lists that the release's snapshot gave its test users, and what those went on to."""

    users: np.ndarray
    """[Q]"""
    lists: np.ndarray
    """[Q, k] items, or -1."""
    targets: Histories
    begins: int | None
    """When the test began, if that is one moment for all users."""

    def without(self, users: np.ndarray) -> Tested:
        rows = np.flatnonzero(~np.isin(self.users, users))
        targets = self.targets.take(rows)
        return replace(self, users=self.users[rows], lists=self.lists[rows], targets=targets)
