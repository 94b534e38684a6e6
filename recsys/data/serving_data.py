"""What a release knows about users, items and events at one moment."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from recsys.data.dataset import NEVER, Dataset, Entities, Part, Traits
from recsys.data.engagement import totals_of
from recsys.data.facets import Facets
from recsys.data.features import Features
from recsys.data.histories import UNTIMED, Histories
from recsys.data.queries import Queries
from recsys.data.trends import HALF_LIVES, decayed_counts, visits

POPULAR_HALF_LIFE = -3
"""Which column of `ServingData.recent` ranks items for a user about whom nothing is known."""
CLOCK_TICKS = 2**16


@dataclass
class ServingData:
    """The users, items and events from before some moment."""

    traits: Traits
    users: Entities
    items: Entities
    titles: list[str | None]
    facets: Facets
    available: np.ndarray
    """[items] which may be recommended."""
    histories: Histories
    """One for each of `users`."""
    recent: np.ndarray
    """[items, K] decayed event counts."""
    half_lives: np.ndarray
    """[K] in events."""
    no_context: Features
    """One row, with every value missing."""
    engagement: np.ndarray | None = None
    """[items, F, 2] totals of `data.engagement`."""
    engaged_to: np.ndarray | None = None
    """[1] the time of the latest row in those totals."""
    listed_from: np.ndarray | None = None
    """[items] times before which an item is not recommended, if some lie after the last event."""
    spellings: dict[str, Any] | None = None
    """As in `Dataset`."""

    @classmethod
    def as_of(cls, dataset: Dataset, part: Part) -> Self:
        """Return what is known of a dataset as `part` begins."""
        histories = dataset.before(part)
        half_lives = HALF_LIVES * len(histories.items)
        engagement = engaged_to = None
        if dataset.impressions and dataset.impressions.figures.size:
            rows = dataset.impressions.before(part)
            engagement = totals_of(rows.items, rows.figures, len(dataset.items))
            engaged_to = rows.times.max(keepdims=True)
        listed = dataset.available_from
        is_pending = (listed > histories.times.max(initial=0)) & (listed != NEVER)
        is_pending &= part is Part.END and dataset.traits.timed
        return cls(
            dataset.traits,
            dataset.users,
            dataset.items,
            dataset.titles,
            dataset.facets,
            dataset.available(part),
            histories,
            decayed_counts(histories, len(dataset.items), half_lives),
            half_lives,
            dataset.contexts.take(np.zeros(1, dtype=int)),
            engagement,
            engaged_to,
            listed * is_pending if is_pending.any() else None,
            dataset.spellings,
        )

    @cached_property
    def popularity(self) -> np.ndarray:
        """[items] recent event counts."""
        return np.ascontiguousarray(self.recent[:, POPULAR_HALF_LIFE])

    @cached_property
    def is_new(self) -> np.ndarray:
        """[items] those with no event."""
        return self.recent[:, -1] <= 0

    def recommendable(self) -> np.ndarray:
        """Return [items] those that are available, and listed by now."""
        if self.listed_from is None:
            return self.available
        return self.available & (self.listed_from <= time.time_ns())

    def recounted(self) -> ServingData:
        """Return the data with its recent counts as of its latest event."""
        half_lives = HALF_LIVES[-len(self.half_lives) :] * len(self.histories.items)
        recent = decayed_counts(self.histories, len(self.items), half_lives)
        return replace(self, recent=recent, half_lives=half_lives)

    def ages(self, times: np.ndarray) -> np.ndarray:
        """Return the share of the stored visits that are later than each time.

        An event with no time is taken to be happening now.
        """
        later = len(self._clock) - np.searchsorted(self._clock, times, side="right")
        return (later * (times != UNTIMED) / max(len(self._clock), 1)).astype(np.float32)

    @cached_property
    def newest_time(self) -> int:
        return int(self.histories.times.max())

    @cached_property
    def _clock(self) -> np.ndarray:
        times = self.histories.times[visits(self.histories)]
        return np.sort(times[:: 1 + len(times) // CLOCK_TICKS])

    def queries(self, users: np.ndarray) -> Queries:
        """For stored users, with no request context but the scenario."""
        scenario = {name: [value] for name, value in self.traits.scenario.items()}
        return Queries(
            self.histories.take(users),
            self.users.id_rows[users],
            self.users.features.take(users),
            Features.encode(self.no_context.fields, scenario, 1).take(np.zeros_like(users)),
        )
