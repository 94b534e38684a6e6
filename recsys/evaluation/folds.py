"""A fold: one query for each user, whose targets are their events in one part of a split."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.histories import Histories
from recsys.data.ragged import find_pairs
from recsys.evaluation.metrics import Hits
from recsys.sources.ranking import Ranking


@dataclass
class Fold:
    """One period to be predicted: each user's history before it, and their targets in it."""

    part: Part
    users: np.ndarray
    """[Q] those with a target, sorted."""
    histories: Histories
    """Their events before the part."""
    target_queries: np.ndarray
    target_items: np.ndarray
    """Distinct, sorted pairs. Cold and unavailable items are among them."""

    @classmethod
    def build(cls, dataset: Dataset, part: Part, max_users: int) -> Self:
        """Ask about every user with a target in `part`, or a fixed sample of them."""
        events = dataset.targets_in(part)
        owners = np.searchsorted(dataset.events.offsets, events, side="right") - 1
        users = np.unique(owners)
        if len(users) > max_users:
            users = np.sort(np.random.default_rng(0).choice(users, max_users, replace=False))
        asked = np.isin(owners, users)
        queries = np.searchsorted(users, owners[asked])
        pairs = np.unique(queries << 32 | dataset.events.items[events[asked]])
        histories = dataset.events.cut(
            dataset.bounds[users, Part.TRAIN], dataset.history_stops(part)[users]
        )
        return cls(part, users, histories, pairs >> 32, pairs & 0xFFFFFFFF)

    def take(self, rows: np.ndarray) -> Fold:
        """Return the fold of the queries at these sorted rows."""
        kept = np.isin(self.target_queries, rows)
        queries = np.searchsorted(rows, self.target_queries[kept])
        histories = self.histories.take(rows)
        return Fold(self.part, self.users[rows], histories, queries, self.target_items[kept])

    def narrowed(self, items: np.ndarray) -> Fold:
        """Only the targets that the [items] mask picks, and the queries that have one."""
        chosen = items[self.target_items]
        rows, queries = np.unique(self.target_queries[chosen], return_inverse=True)
        histories = self.histories.take(rows)
        return Fold(self.part, self.users[rows], histories, queries, self.target_items[chosen])

    def hits(self, ranking: Ranking, items: np.ndarray | None = None) -> Hits:
        """Judge a ranking of k + 1 items at depth k, on the targets that the [items] mask picks.

        Among equal scores a target comes last, and it is missed if its tie runs past the list.
        """
        chosen = slice(None) if items is None else items[self.target_items]
        queries, targets = self.target_queries[chosen], self.target_items[chosen]
        found = find_pairs(queries << 32 | targets, ranking.items) >= 0
        found &= ranking.scores > ranking.scores[:, -1:]
        tied = np.flatnonzero((ranking.scores[:, 1:] == ranking.scores[:, :-1]).any(axis=1))
        order = np.lexsort((found[tied], -ranking.scores[tied]))
        found[tied] = np.take_along_axis(found[tied], order, axis=1)
        return Hits(found[:, :-1], np.bincount(queries, minlength=len(self.users)))
