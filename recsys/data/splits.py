"""The `split` section: which events train, validate and test."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from recsys.common.errors import ConfigError
from recsys.common.settings import AUTO, Settings
from recsys.data.dataset import NEVER, Dataset, Part
from recsys.data.histories import Histories
from recsys.data.periods import SHARES, Period, end_of, start_of, turnover_share
from recsys.data.ragged import ranges

HeldOut = Annotated[float, Field(gt=0, lt=1)]
MAX_BURSTS = 10


@dataclass
class Log:
    """What a split may look at."""

    events: Histories
    has_order: bool
    given_parts: np.ndarray
    """[events] the part whose file each event came from."""
    item_count: int
    time_zone: str | None = None
    """In which a date is read. None if the events have no real times."""


@dataclass
class Assignment:
    """What a split decides."""

    parts: np.ndarray
    """[events] each event's `Part`, or `END` for one that is dropped."""
    cutoffs: tuple[int, int] | None = None
    released: np.ndarray | None = None
    """[items] the part in which each item enters the catalogue, if some are held out."""


class Split(Settings):
    """The `split` section. A subclass gives each event its part in `assign`."""

    strict: ClassVar[bool] = True
    """Whether events that share a time are hidden from each other."""

    @abstractmethod
    def assign(self, log: Log) -> Assignment: ...


class ByShares(Split):
    """A split that holds out two shares of something."""

    validation: HeldOut = 0.1
    """The share held out for validation."""
    test: HeldOut = 0.1
    """The share held out for the test."""

    @model_validator(mode="after")
    def _leave_some_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("split.validation and split.test must add up to less than 1.")
        return self

    def parts_at(self, places: np.ndarray) -> np.ndarray:
        """The parts of [n] places between 0 and 1."""
        return np.digitize(places, self.edges).astype(np.int8)

    @property
    def edges(self) -> np.ndarray:
        return np.array([1 - self.validation - self.test, 1 - self.test])


class GlobalTime(Split):
    """The latest events are held out, at the same two moments for every user."""

    validation: Period = AUTO
    """The period before the test: a share, a duration such as `7d`, or a date in quotes."""
    test: Period = AUTO
    """The last period, likewise. `auto` is 0.1, or less where the catalogue turns over fast."""

    @model_validator(mode="after")
    def _leave_some_to_train_on(self) -> Self:
        periods = [SHARES[0] if p == AUTO else p for p in (self.validation, self.test)]
        if sum(period for period in periods if isinstance(period, float)) >= 1:
            raise ValueError("split.validation and split.test must add up to less than 1.")
        return self

    def assign(self, log: Log) -> Assignment:
        _require_order(log, "time")
        times, periods = log.events.times, [self.test, self.validation]
        if AUTO in periods:
            share = turnover_share(log.events)
            periods = [share if period == AUTO else period for period in periods]
        cutoffs: list[int] = []
        earlier, counted = 1.0, _without_bursts(log.events)
        for period in periods:
            if isinstance(period, float):
                earlier -= period
                rank = int(np.clip(round(earlier * len(counted)), 0, len(counted) - 1))
                cutoff = int(np.partition(counted, rank)[rank])
                if cutoffs and cutoff == cutoffs[0] and (times < cutoff).any():
                    # The share lies within one moment, such as a day, which the test has.
                    cutoff = int(times[times < cutoff].max())
            else:
                end = cutoffs[0] if cutoffs else end_of(times) + 1
                cutoff = start_of(period, end, log.time_zone)
                earlier = float((counted < cutoff).mean())
            cutoffs.append(cutoff)
        test, validation = cutoffs
        if validation > test:
            raise ConfigError("split.validation must begin before split.test.")
        return Assignment(
            (times >= validation).astype(np.int8) + (times >= test), (validation, test)
        )


class LeaveOneOut(Split):
    """The published protocol: each user's last event tests and the one before validates."""

    strict: ClassVar[bool] = False

    def assign(self, log: Log) -> Assignment:
        _require_order(log, "leave_one_out")
        events, positives = log.events, log.events.positives
        ends = positives.offsets[1:][positives.lengths >= 3]
        places, parts = np.flatnonzero(events.is_positive), np.zeros(len(events.items), np.int8)
        stops = events.offsets[1:][positives.lengths >= 3]
        # Events of other types stay with the positive before them.
        for part, held in [(Part.VALIDATION, places[ends - 2]), (Part.TEST, places[ends - 1])]:
            parts[ranges(held, stops)] = part
        return Assignment(parts)


class AtRandom(ByShares):
    """A split that draws what it holds out."""

    seed: int = Field(default=0, ge=0)
    """Apart from the top-level seed, so that training seeds share one split."""

    def parts_of(self, eligible: np.ndarray) -> np.ndarray:
        """[n] parts, in exact shares of those that the [n] mask picks. The rest train."""
        parts, count = np.zeros(len(eligible), dtype=np.int8), np.count_nonzero(eligible)
        places = (np.random.default_rng([self.seed, 1]).permutation(count) + 0.5) / count
        parts[eligible] = self.parts_at(places)
        return parts


class RandomEvents(AtRandom):
    """Events are held out at random, and histories become sets."""

    def assign(self, log: Log) -> Assignment:
        draws = np.random.default_rng(self.seed).random(len(log.events.items))
        return Assignment(self.parts_at(draws))


class HeldOutUsers(AtRandom):
    """Whole users are held out, and are asked about with no history."""

    def assign(self, log: Log) -> Assignment:
        return Assignment(np.repeat(self.parts_of(log.events.lengths > 0), log.events.lengths))


class HeldOutItems(AtRandom):
    """Whole items are held out. Some events of the other items are too, to compare them with."""

    events: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    """The share of events in each held-out part: the latest, or with no order random ones."""

    def assign(self, log: Log) -> Assignment:
        released = self.parts_of(np.bincount(log.events.items, minlength=log.item_count) > 0)
        first_part = released[log.events.items]
        if not log.has_order:
            parts = (
                RandomEvents(validation=self.events, test=self.events, seed=self.seed)
                .assign(log)
                .parts
            )
            return Assignment(np.where(first_part > 0, first_part, parts), None, released)
        # A held-out item is listed as its part begins, so its earlier events never happened.
        by_time = GlobalTime(validation=self.events, test=self.events).assign(log)
        parts = np.where(by_time.parts < first_part, np.int8(Part.END), by_time.parts)
        return Assignment(parts, by_time.cutoffs, released)


class Given(Split):
    """`data.test` and, optionally, `data.validation` hold the held-out events."""

    validation: HeldOut = 0.05
    """With no `data.validation`: the share taken from training, each user's latest if ordered."""
    seed: int = Field(default=0, ge=0)
    """For that choice, when there is no order."""

    def assign(self, log: Log) -> Assignment:
        parts = log.given_parts.copy()
        if not (parts == Part.TEST).any():
            raise ConfigError("split.name is 'given', but data.test names no table with events.")
        if not (parts == Part.VALIDATION).any():
            training = np.flatnonzero(parts == Part.TRAIN)
            held = np.random.default_rng(self.seed).random(len(training)) < self.validation
            if log.has_order:
                owners = log.events.owners[training]
                counts = np.bincount(owners, held)
                held = np.arange(len(training)) >= (np.cumsum(np.bincount(owners)) - counts)[owners]
            parts[training[held]] = Part.VALIDATION
        return Assignment(parts)


class Automatic(GlobalTime):
    """`given` if there is a test table, else `time` if the log has an order, else `random`."""

    def assign(self, log: Log) -> Assignment:
        if log.given_parts.any():
            return Given().assign(log)
        shares = self.model_dump(exclude_defaults=True)
        if log.has_order or not all(isinstance(share, float) for share in shares.values()):
            return super().assign(log)
        return RandomEvents.parse(shares, "split").assign(log)


def _require_order(log: Log, name: str) -> None:
    if not log.has_order:
        raise ConfigError(
            f"split.name is '{name}', but the log has no order. Set data.time_column, or "
            "data.file_order_is_time if its rows are in time order, or use the 'random' split."
        )


def held_out_from(dataset: Dataset, part: Part) -> np.ndarray:
    """[users] the time from which what a user does belongs to `part` or a later one."""
    if dataset.traits.cutoffs:
        return np.full(len(dataset.users), dataset.traits.cutoffs[part - 1])
    bounds, moments = dataset.bounds, np.full(len(dataset.users), NEVER)
    is_held = bounds[:, part] < bounds[:, Part.END]
    if dataset.traits.ordered:
        moments[is_held] = dataset.events.times[bounds[is_held, part]]
    moments[is_held & (bounds[:, Part.TRAIN] == bounds[:, part])] = -NEVER
    return moments


def _without_bursts(events: Histories) -> np.ndarray:
    """The times that shares are taken of: not those of a user who alone would fill the test."""
    for _ in range(MAX_BURSTS if np.count_nonzero(events.lengths) >= 2 * MAX_BURSTS else 0):
        rank = int(0.9 * len(events.times))
        late = events.where(events.times >= np.partition(events.times, rank)[rank]).lengths
        if late.max() <= late.sum() / 2:
            break
        events = events.where(np.repeat(late < late.max(), events.lengths))
    return events.times
