"""The check that an update must pass before it is published."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.common.errors import RecsysError
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.evaluation.intervals import bootstrap
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.scorers import POPULAR
from recsys.sources.ranking import Allowed
from recsys.updates.arrivals import Arrivals
from recsys.updates.config import UpdateConfig

MIN_USERS_TO_HOLD_OUT = 200
MAX_USERS = 1000


class UpdateRefused(RecsysError):
    """The update made the model worse, and was not published."""


@dataclass
class Trial:
    """Events on which an update may lose at most the share `tolerance` of its metric."""

    name: str
    fold: Fold
    tolerance: float


class Gate:
    """Compares weights before and after, on held-out new events and on remembered old ones.

    The second check catches a file of nonsense, which the first would only agree with.
    """

    def __init__(self, current: Release, arrivals: Arrivals, config: UpdateConfig) -> None:
        self._config, self._checks, self._current, before = config, [], current, current.data
        dataset = arrivals.dataset
        events, owners = dataset.events, dataset.events.owners
        users = np.unique(owners[dataset.weights > 0])
        # By hash, so that a user held out of one update is held out of the next one's overlap too.
        draws = np.array([zlib.crc32(dataset.users.ids[user].encode()) / 2**32 for user in users])
        held = users[draws < config.gate_share][:MAX_USERS]
        held = held if len(users) >= MIN_USERS_TO_HOLD_OUT else held[:0]
        self.held_out = np.isin(owners, held) & (dataset.weights > 0)
        """[the dataset's events] those that must not be trained on."""
        if len(held):
            first = np.flatnonzero(self.held_out)[np.searchsorted(owners[self.held_out], held)]
            pairs = np.unique(events.pairs[self.held_out])
            fold = Fold(
                Part.VALIDATION,
                arrivals.users[held],
                events.cut(events.offsets[held], first),
                np.searchsorted(held, pairs >> 32),
                pairs & 0xFFFFFFFF,
            )
            self._checks.append(Trial("held-out new events", fold, config.gate_tolerance))
        if len(users := np.flatnonzero(before.histories.lengths > 1)):
            users = np.sort(np.random.default_rng(0).permutation(users)[:MAX_USERS])
            starts, last = before.histories.offsets[users], before.histories.offsets[users + 1] - 1
            targets = before.histories.items[last].astype(np.int64)
            histories = before.histories.cut(starts, last)
            fold = Fold(Part.VALIDATION, users, histories, np.arange(len(users)), targets)
            self._checks.append(Trial("earlier events", fold, config.gate_forgetting))

    def judge(self, old: TwoTower, new: TwoTower, data: ServingData) -> dict[str, list[float]]:
        """The metric before and after, for each check. Raises `UpdateRefused` if one fails."""
        metric, report = self._config.gate_metric, {}
        retrievers = [Retriever(Release.build(model, data)) for model in (old, new)]
        for check in self._checks:
            queries = replace(data.queries(check.fold.users), histories=check.fold.histories)
            rankings = (r.rank(queries, int(metric.split("@")[1]) + 1) for r in retrievers)
            before, after = (check.fold.hits(ranking).by_user(metric) for ranking in rankings)
            report[check.name] = [float(before.mean()), float(after.mean())]
            change = bootstrap(after - before)
            is_worse = change.mean < -check.tolerance * before.mean() and change.high < 0
            if is_worse or after.mean() < self._config.gate_floor:
                raise UpdateRefused(
                    f"The update was not published: {metric} on {check.name} went from "
                    f"{before.mean():.4f} to {after.mean():.4f}, which fails the gate. Check the "
                    "file, or lower the update's learning rate."
                )
        if self.held_out.any() and data.traits.cutoffs:
            report["new events, trending and what is served"] = self._beside_trending(retrievers)
        return report

    def _beside_trending(self, retrievers: list[Retriever]) -> list[float]:
        """Refuse an update after which what is served is clearly behind trending, as it was not."""
        metric, fold = self._config.gate_metric, self._checks[0].fold
        depth, data = int(metric.split("@")[1]) + 1, retrievers[0].data
        queries = replace(data.queries(fold.users), histories=fold.histories)
        parts: dict[str, Any] = {"sources": self._current.sources, "blend": self._current.blend}
        before, after = (Retriever(replace(each.release, **parts)) for each in retrievers)
        rankings = [before.rank(queries, depth), after.rank(queries, depth)]
        rankings.append(
            after.scorers.scoring(POPULAR, queries).ranked(Allowed(data.available), depth)
        )
        old, new, trending = (fold.hits(ranking).by_user(metric) for ranking in rankings)
        if bootstrap(new - trending).high < 0 <= bootstrap(old - trending).high and (
            new.mean() < old.mean() * (1 - self._config.gate_tolerance)
        ):
            raise UpdateRefused(
                f"The update was not published: {metric} on held-out new events fell to "
                f"{new.mean():.4f}, behind trending at {trending.mean():.4f}, which fails the gate."
            )
        return [float(trending.mean()), float(new.mean())]
