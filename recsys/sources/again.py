"""The user's own items, and the rhythm in which they come back to them."""

from dataclasses import dataclass

import numpy as np

from recsys.common.storage import Columns
from recsys.data.histories import Histories, previous_occurrences
from recsys.data.queries import Queries
from recsys.data.ragged import find_pairs, run_starts
from recsys.data.serving_data import ServingData
from recsys.data.trends import OTHER_EVENTS
from recsys.sources.base import Scorer, Scores
from recsys.sources.profiles import FOREVER, MAX_HISTORY, FromHistory, later_in_history

HALF_LIVES = (0.005, 0.03, 0.15)
"""As shares of the log, at which the blend sees how much a user has had of an item."""
PRIOR_USERS = 10
"""An item's rate of return starts from the mean, with the weight of this many users."""


@dataclass
class OwnScores(Scores):
    """Scores of the items in the histories, with figures for each pair of a query and an item."""

    pairs: np.ndarray
    """[P] sorted, as in `Histories.pairs`."""
    figures: np.ndarray
    """[signals, P + 1]. The last column, of zeros, is for an item that the user has not had."""

    def signals(self, candidates: np.ndarray) -> list[np.ndarray]:
        return list(self.figures[:, find_pairs(self.pairs, candidates)])


class Again(FromHistory):
    """Proposes what the user has had before: to buy again or, if only viewed, to buy."""

    memories = (FOREVER, 512.0, 64.0, 8.0)

    def suits(self, data: ServingData) -> bool:
        return data.traits.repeats or bool(data.traits.event_types)

    def fit(self, data: ServingData) -> Columns:
        """Count how often each item's users came back to it at a later moment."""
        events, count = data.histories, len(data.items)
        previous = previous_occurrences(events)
        is_return = (previous >= 0) & (events.times > events.times[previous])
        users = np.bincount(events.items[previous < 0], minlength=count)
        returns = np.bincount(events.items[is_return], minlength=count)
        mean = (returns.sum() + 1) / (users.sum() + 1)
        rates = (returns + PRIOR_USERS * mean) / (users + PRIOR_USERS) / mean
        return {"return_rates": np.log(rates).astype(np.float32)}

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        rates = np.pad(arrays["return_rates"], (0, len(data.items) - len(arrays["return_rates"])))
        return lambda queries: self._scores(queries, data, rates)

    def _scores(self, queries: Queries, data: ServingData, rates: np.ndarray) -> Scores:
        events: Histories = queries.histories.last(MAX_HISTORY)
        order = np.argsort(events.pairs, kind="stable")
        is_first = run_starts(events.pairs[order])
        pairs, groups = events.pairs[order][is_first], np.cumsum(is_first) - 1
        first, last = order[is_first], order[np.roll(is_first, -1)]

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups, values[order], len(pairs))

        moments, ages = events.moments(), data.ages(events.times)
        later = later_in_history(events, self.ties_in_order is True)
        owners, items = pairs >> 32, pairs & 0xFFFFFFFF
        # Several lines of one basket are one occasion.
        is_occasion = np.empty(len(order), dtype=bool)
        is_occasion[order] = is_first | run_starts(moments[order])
        occasions, stops = total(is_occasion), events.offsets[owners + 1]
        visits = moments[stops - 1] - moments[events.offsets[owners]] + 1
        gaps = (ages[first] - ages[last]) / np.maximum(occasions - 1, 1)
        lateness = np.log((ages[last] + 0.005) / (gaps + 0.005)) * (occasions > 1)
        weights = np.where(events.is_positive, 1, OTHER_EVENTS) * np.exp2(-later / self.memory)
        figures = [
            np.log1p(20 * total(weights)),
            np.ones(len(pairs)),
            np.log(occasions),
            np.log(occasions / visits),
            np.log1p(moments[stops - 1] - moments[last]),
            np.log(ages[last] + 0.005),
            lateness,
            lateness.clip(0),
            rates[items],
            *(np.log1p(4 * total(is_occasion * np.exp2(-ages / share))) for share in HALF_LIVES),
            np.log(total(np.ones(len(order))) / occasions),
        ]
        if types := data.traits.event_types:
            recent = np.exp2(-ages / HALF_LIVES[1])
            for number in range(1, min(len(types), 6) + 1):
                is_typed = events.columns["types"] == number
                figures += [np.log1p(total(is_typed)), np.log1p(4 * total(is_typed * recent))]
        scored, columns = np.unique(items, return_inverse=True)
        values = np.zeros((len(events), len(scored)), dtype=np.float32)
        values[owners, columns] = total(weights)
        return OwnScores(
            scored, values, pairs, np.pad(np.array(figures, dtype=np.float32), ((0, 0), (0, 1)))
        )
