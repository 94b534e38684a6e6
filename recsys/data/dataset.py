"""The prepared data: plain arrays that training, evaluation and releases share."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from recsys.common.digests import files_digest
from recsys.common.storage import check_format, load_tree, read_json, save_tree, write_json
from recsys.data.facets import Facets
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.data.impressions import Funnel, Impressions
from recsys.data.ragged import ranges

FORMAT = 4
UNKNOWN = 0
"""The id-embedding row shared by all who have no training event."""
NEVER = np.iinfo(np.int64).max
MAX_FREQUENT = 2**16
MANY_EVENTS = 5_000_000
"""Past this, a refit is one pass that leaves out old targets, and a blend has one cutoff."""


class Part(IntEnum):
    """The parts of a split, in order. `END` is the moment after the last event."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    END = 3


@dataclass
class Entities:
    """Users or items. Everything else refers to one by its position here."""

    ids: list[str]
    id_rows: np.ndarray
    """[n] rows of the id embedding."""
    features: Features
    buckets: int | None = None
    """The most id rows that there may be. Past it, ids share rows by their hash."""
    digests: np.ndarray | None = None
    """Of each one's row in the project's table, or 0. Those that were added later have none."""

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Iterable[str | None]) -> np.ndarray:
        """The position of each id, or -1."""
        wanted, (known, order) = np.array([id_ or "" for id_ in ids], dtype=object), self._sorted
        places = known[:-1].searchsorted(wanted)
        return np.where((known[places] == wanted) & (wanted != ""), order[places], np.int64(-1))

    def positions_of(self, ids: Iterable[str | None]) -> np.ndarray:
        """The positions of those of the ids that are here."""
        positions = self.find(ids)
        return positions[positions >= 0]

    def enrolled(self, chosen: np.ndarray) -> Entities:
        """Return a copy that gives each entity in the [n] mask an embedding row.

        Existing rows are unchanged.
        """
        new = np.flatnonzero(chosen & (self.id_rows == UNKNOWN))
        rows = self.id_rows.max(initial=UNKNOWN) + 1 + np.arange(len(new))
        if self.buckets and rows.max(initial=0) > self.buckets:
            rows = np.array([1 + zlib.crc32(self.ids[n].encode()) % self.buckets for n in new])
        id_rows = self.id_rows.copy()
        id_rows[new] = rows
        return replace(self, id_rows=id_rows)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids in order, and their positions. A dict would take five times the memory."""
        ids = np.array(self.ids or [""], dtype=object)
        order = ids.argsort(kind="stable")
        return ids[order], order.astype(np.int32)


class Traits(BaseModel):
    """What kind of log this is."""

    timed: bool
    """Times are real, not row numbers or zeros."""
    ordered: bool
    """Histories are sequences, not sets."""
    strict: bool
    """A target sees only strictly earlier times."""
    repeats: bool
    """An item that the user already has can be a target, and may be recommended."""
    cutoffs: tuple[int, int] | None
    """When validation and test begin, if that is the same moment for all users."""
    simulated: bool
    scenario: dict[str, str] = {}
    """The context that a query has unless it says otherwise."""
    test_sees_validation: bool = True
    event_types: dict[str, bool] = {}
    """Each value of `data.event_column`, commonest first, and whether it is mostly a positive."""


@dataclass
class Dataset:
    """A log that is ready for training: its users, items and events, and their split.

    Users and items are referred to by their positions in `users` and `items`. `prepare` makes a
    dataset, and `load` maps a saved one into memory.
    """

    traits: Traits
    users: Entities
    items: Entities
    titles: list[str | None]
    """[items], or empty."""
    facets: Facets
    available_from: np.ndarray
    """[items] when each item was listed or first appeared in the log."""
    events: Histories
    """One history a user, whose parts follow each other."""
    bounds: np.ndarray
    """[users, 4] the flat event at which each `Part` of each user begins."""
    weights: np.ndarray
    """[events] the weight in the loss. Zero marks an event that is no target."""
    context_rows: np.ndarray
    """[events] rows of `contexts`."""
    contexts: Features
    """The distinct request contexts. Row 0 has every value missing."""
    released: np.ndarray | None = None
    """[items] the `Part` in which each item enters the catalogue, if some are held out."""
    impressions: Impressions | None = field(default=None, metadata={"stored_as": "exposures"})
    funnel: Funnel | None = None
    in_scenario: np.ndarray | None = None
    """[contexts] those of `data.scenario`. Only their events are scored."""
    set_aside: Histories | None = None
    """Events that the split keeps from training and evaluation. What is served knows them."""
    spellings: dict[str, Any] | None = None
    """How the tables spelt their numbers and times, so that updates are read in the same way."""

    def before(self, part: Part) -> Histories:
        """Return each user's events from the parts before `part`."""
        if part is Part.END and self.set_aside:
            every = self.set_aside.followed_by(self.events)
            return every.select(np.lexsort((every.times, every.owners)), every.offsets)
        if part is Part.END:
            return self.events
        return self.events.cut(self.bounds[:, Part.TRAIN], self.history_stops(part))

    def history_stops(self, part: Part) -> np.ndarray:
        """Return [users] the event at which the history of a query in `part` ends."""
        return self.bounds[:, part if self.traits.test_sees_validation else Part.VALIDATION]

    def events_in(self, part: Part) -> np.ndarray:
        """Return the indices into `events` of one part's events."""
        return ranges(self.bounds[:, part], self.bounds[:, part + 1])

    def available(self, part: Part) -> np.ndarray:
        """[items] which items can be recommended in `part`."""
        available = np.ones(len(self.items), dtype=bool)
        if self.released is not None:
            available &= self.released <= part
        if self.traits.cutoffs and part is not Part.END:
            # Training ends where validation begins.
            available &= self.available_from < self.traits.cutoffs[max(part - 1, 0)]
        return available

    def advanced(self) -> Dataset:
        """Return the dataset one part later: validation joins training, and the test validates.

        Every user and item with a training event then has an embedding row.
        """
        cutoffs, shown = self.traits.cutoffs, self.impressions
        later = replace(
            self,
            traits=self.traits.model_copy(update={"cutoffs": cutoffs and (cutoffs[1], NEVER)}),
            bounds=self.bounds[:, [Part.TRAIN, Part.TEST, Part.END, Part.END]],
            released=None if self.released is None else (self.released - 1).clip(0),
            impressions=shown and replace(shown, parts=(shown.parts - 1).clip(0)),
        )
        later.users = self.users.enrolled(later.bounds[:, Part.VALIDATION] > self.bounds[:, 0])
        later.items = self.items.enrolled(later.train_counts > 0)
        return later

    def later_by(self, share: float) -> Dataset:
        """Return the dataset with this share of a time split's validation events in training."""
        assert self.traits.cutoffs
        events, bounds = self.events_in(Part.VALIDATION), self.bounds.copy()
        times = self.events.times[events]
        cutoff = int(np.quantile(times, share, method="lower"))
        owners = np.searchsorted(self.events.offsets, events[times < cutoff], side="right") - 1
        bounds[:, Part.VALIDATION] += np.bincount(owners, minlength=len(bounds))
        traits = self.traits.model_copy(update={"cutoffs": (cutoff, self.traits.cutoffs[1])})
        return replace(self, bounds=bounds, traits=traits)

    def without_ids(self) -> Dataset:
        """Return the dataset without the ids' text, which training reads only to hash it."""
        users, items = (
            each if each.buckets else replace(each, ids=[""] * len(each))
            for each in (self.users, self.items)
        )
        return replace(self, users=users, items=items)

    def without_validation(self) -> Dataset:
        """Return the dataset with its validation events in the test, so that none selects."""
        return replace(self, bounds=self.bounds[:, [0, Part.VALIDATION, Part.VALIDATION, Part.END]])

    def targets_in(self, part: Part) -> np.ndarray:
        """Return the indices into `events` of those that are scored in `part`."""
        events = self.events_in(part)
        events = events[self.weights[events] > 0]
        if self.in_scenario is not None:
            events = events[self.in_scenario[self.context_rows[events]]]
        return events

    def counts_before(self, part: Part) -> np.ndarray:
        """Return [items] how many events a query in `part` knows of each item."""
        events = ranges(self.bounds[:, Part.TRAIN], self.history_stops(part))
        return np.bincount(self.events.items[events], minlength=len(self.items))

    @cached_property
    def train_counts(self) -> np.ndarray:
        """[items] training events."""
        items = self.events.items[self.events_in(Part.TRAIN)]
        return np.bincount(items, minlength=len(self.items))

    @property
    def trained_to(self) -> int:
        """The time of the latest training event."""
        return int(self.events.times[self.events_in(Part.TRAIN)].max())

    def frequent_items(self) -> np.ndarray:
        """Return an [items] mask of the `MAX_FREQUENT` items with most training events."""
        chosen = self.train_counts > 0
        chosen[np.argsort(-self.train_counts, kind="stable")[MAX_FREQUENT:]] = False
        return chosen

    def save(self, folder: Path) -> None:
        """Write the arrays, and a manifest with their digest."""
        save_tree(self, folder, "data")
        digest = files_digest(sorted(folder.glob("data.*")))
        write_json(folder / "manifest.json", {"format": FORMAT, "digest": digest})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open a saved dataset."""
        check_format(read_json(folder / "manifest.json").get("format"), FORMAT, folder)
        dataset: Self = load_tree(cls, folder, "data")
        return dataset


def stored_digest(folder: Path) -> str:
    """Identifies the content of a saved dataset."""
    return str(read_json(folder / "manifest.json")["digest"])
