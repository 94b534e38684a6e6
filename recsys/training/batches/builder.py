"""Building batches. Each is a pure function of the seed, the epoch and the step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recsys.data.dataset import Dataset, Part
from recsys.data.hashing import Dice
from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of, owners_of, ranges, round_up
from recsys.data.trends import TrendTable
from recsys.models.inference import to_device
from recsys.objectives.negatives import NegativeSampler, Pool, Sampler
from recsys.objectives.positives import draw_copies, sampling_rates
from recsys.training.batches.inputs import BLANK_RATE, Inputs
from recsys.training.batches.periods import Periods
from recsys.training.batches.positions import Positions, Spans, Targets
from recsys.training.batches.resident import Resident
from recsys.training.batches.step import SHAPE_STEP, Batch, Cursor, Step, padded
from recsys.training.batches.windows import Baskets, Windows, cut_windows, group_into_steps
from recsys.training.config import Recipe

WARMUP = 0.05
CPU = torch.device("cpu")


@dataclass
class Batches:
    """Builds the steps of each epoch from a dataset's training part."""

    dataset: Dataset
    recipe: Recipe
    trends: TrendTable | None
    hard: np.ndarray | None = None
    """[events, kinds, kept] each event's hard negatives, or -1."""
    sampler: Sampler | None = None
    """By default that of the recipe."""
    blank_rate: float = BLANK_RATE
    rank: int = 0
    ranks: int = 1
    """Devices that share each step. They agree on its pool, and divide its windows."""
    device: torch.device = CPU
    """Where the batches are built."""

    def __post_init__(self) -> None:
        dataset = self.dataset
        self._starts = dataset.bounds[:, Part.TRAIN]
        self._stops = dataset.bounds[:, Part.VALIDATION]
        self._ordered = dataset.traits.ordered
        self._moments = dataset.events.times if dataset.traits.strict and self._ordered else None
        self.baskets = Baskets(dataset.events, self._moments)
        # Random draws are keyed by event and item. Under a split by time, the keys leave out what
        # is held out, so that no later event can change a draw.
        by_time = bool(dataset.traits.cutoffs)
        self._skipped = (self._starts - offsets_of(self._stops - self._starts)[:-1]) * by_time
        self._item_keys = dataset.items.id_rows if by_time else np.arange(len(dataset.items))
        self._inputs = Inputs(dataset, self.recipe.model, self.blank_rate)
        self._resident = Resident(dataset.items.features, self.trends, self.device)
        training = dataset.events_in(Part.TRAIN)
        targets = dataset.events.items[training[dataset.weights[training] > 0]]
        counts = np.bincount(targets, minlength=len(dataset.items))
        self._rates = sampling_rates(counts, self.recipe.train.resample)
        self._sampler = self.sampler or NegativeSampler(self.recipe.negatives, counts * self._rates)
        self._columns = np.full(len(dataset.items), -1)
        self._arrivals = np.zeros(len(dataset.items), dtype=np.int64)
        if self.trends and len(dataset.available_from):
            train = self.recipe.train
            slack = round(train.horizon * len(self.trends.starts)) * bool(train.next_period)
            self._arrivals = self.trends.period_of(dataset.available_from) - slack

    def steps(self, start: Cursor) -> Iterator[Step]:
        """Yield the steps of one epoch, from `start` to its end."""
        (epoch, first), seed, train = start, self.recipe.seed, self.recipe.train
        order, plan = self.plan(np.random.default_rng([seed, epoch]))
        for step in range(first, len(plan)):
            rng = np.random.default_rng([seed, epoch, step + 1])
            progress = (epoch + (step + 0.5) / len(plan)) / train.epochs
            yield Step(
                self._build(rng, plan[step], order),
                Cursor(epoch, step + 1) if step + 1 < len(plan) else Cursor(epoch + 1),
                progress,
                train.learning_rate * self.rate(progress),
                seed=int(rng.integers(2**31)),
            )

    def plan(self, rng: np.random.Generator) -> tuple[np.ndarray | None, list[Windows]]:
        """An epoch: the order in which to read the events, if not as stored, and each step."""
        order = None if self._ordered else self._shuffled_events(rng)
        if self.recipe.train.next_period:
            self._moments = self._periods.moments(rng, self.recipe.train)
            self.baskets = Baskets(self.dataset.events, self._moments)
        length = self.recipe.model.max_length
        windows = cut_windows(rng, self._starts, self._stops, self.baskets, length).limited()
        windows = self.chosen(rng, windows)
        groups = group_into_steps(rng, windows, self.recipe.train.batch_size)
        return order, [windows.take(group) for group in groups]

    def chosen(self, rng: np.random.Generator, windows: Windows) -> Windows:
        """Return the windows that an epoch trains on."""
        return windows

    @cached_property
    def _periods(self) -> Periods:
        return Periods(self.dataset)

    def rate(self, progress: float) -> float:
        """The share of the peak learning rate: a linear rise, then a linear fall to zero."""
        return min(progress / WARMUP, (1 - progress) / (1 - WARMUP))

    def _shuffled_events(self, rng: np.random.Generator) -> np.ndarray:
        """With no order, each target is predicted from a random part of the user's other events."""
        training = self.dataset.events_in(Part.TRAIN)
        keys = owners_of(self._stops - self._starts) + rng.random(len(training))
        # Repeats that are no targets go last, where they cannot give a target away.
        order = np.arange(len(self.dataset.weights))
        keys = np.where(self.dataset.weights[training] > 0, keys, np.floor(keys) + 1 - 1e-6)
        order[training] = training[np.argsort(keys)]
        return order

    def _build(self, rng: np.random.Generator, windows: Windows, order: np.ndarray | None) -> Batch:
        dataset, dice = self.dataset, Dice(int(rng.integers(2**62)))
        windows, targets, pool = self._own_share(rng, dice, windows, order)
        starts, stops = self._starts[windows.users], self._stops[windows.users]
        if self._ordered:
            stops = self.baskets.stop_of(windows.last_target - 1)
        stored = ranges(starts, stops) if order is None else order[ranges(starts, stops)]
        past = dataset.events.select(stored, offsets_of(stops - starts))
        shift = past.offsets[:-1] - starts
        positions = self._positions(targets, past, shift)
        first = windows.start + shift
        read = past.cut(first, windows.stop + shift if self._inputs.reads_history else first)

        skipped = self._skipped[windows.users]
        hard = self._hard_negatives(dice, targets.stored, targets.stored - skipped[targets.owners])
        needed = [pool.items, past.items[positions.targets], hard[hard >= 0], read.items]
        items, rows = np.unique(np.concatenate(needed), return_inverse=True)
        edges = np.cumsum([len(part) for part in needed[:-1]])
        negatives, positives, hard[hard >= 0], read.items = np.split(rows, edges)
        items = np.resize(items, round_up(len(items), 2 * SHAPE_STEP))

        height = round_up(len(positives), SHAPE_STEP)
        width = round_up(len(pool.items) + 1, SHAPE_STEP)
        masked, repeat_cells, repeat_inputs = self._cells(positions, pool, width)
        periods = np.zeros_like(positives)
        if self.trends:
            moments = dataset.events.times if self._moments is None else self._moments
            periods = self.trends.period_of(moments[targets.stored])
        batch = Batch(
            items=self._inputs.items(dice, items, self._item_keys[items], self._resident),
            trends=self._resident.trends(items),
            users=self._inputs.users(
                dice, windows, targets, skipped, positions, read, first, height
            ),
            periods=padded(periods, height),
            arrivals=padded(self._arrivals[pool.items], width),
            events=padded(targets.stored, height),
            positives=padded(positives, height),
            weights=padded(targets.weights.astype(np.float32), height),
            negatives=padded(negatives, width),
            draws=padded(pool.draws, width),
            log_q=padded(pool.log_q, width, np.inf),
            masked=masked,
            repeat_cells=torch.from_numpy(repeat_cells),
            repeat_inputs=torch.from_numpy(repeat_inputs),
            hard=padded(hard, height, -1).transpose(1, 2),
        )
        return to_device(batch, self.device)

    def _own_share(
        self, rng: np.random.Generator, dice: Dice, windows: Windows, order: np.ndarray | None
    ) -> tuple[Windows, Targets, Pool]:
        """This device's windows and targets, weighted as parts of the whole step, and the pool."""
        events = ranges(windows.first_target, windows.last_target)
        stored = events if order is None else order[events]
        items = self.dataset.events.items[stored]
        owners = owners_of(windows.last_target - windows.first_target)
        draws = dice.roll(stored - self._skipped[windows.users][owners])
        copies = draw_copies(draws, self._rates[items])
        weights = self.dataset.weights[stored] * copies
        # Devices average their gradients, so each weight is that many times its share.
        total = max(weights.sum(), 1e-30)
        targets = Targets(events, stored, owners, weights * self.ranks / total)
        # A step keeps one position even if no positive is left, so that its shapes are not empty.
        kept = np.flatnonzero(weights) if weights.any() else np.zeros(1, dtype=int)
        lent = np.repeat(kept, np.maximum(copies[kept], 1))
        pool, targets = self._sampler.sample(rng, items[lent], owners[lent]), targets.take(kept)
        if self.ranks == 1:
            return windows, targets, pool
        own = np.flatnonzero(targets.owners % self.ranks == self.rank)
        # A device with nothing to do still takes the step, or the others would wait for it.
        idle = replace(targets.take(np.zeros(1, dtype=int)), weights=np.zeros(1))
        targets = targets.take(own) if len(own) else idle
        rows, targets.owners = np.unique(targets.owners, return_inverse=True)
        log_q = pool.log_q[rows] if len(pool.log_q) > 1 else pool.log_q
        return windows.take(rows), targets, replace(pool, log_q=log_q)

    def _positions(self, targets: Targets, past: Histories, shift: np.ndarray) -> Positions:
        owners, shift = targets.owners, shift[targets.owners]
        visible = self.baskets.start_of(targets.events) + shift
        own_stop = self.baskets.stop_of(targets.events) + shift
        return Positions(
            past,
            owners,
            targets.events + shift,
            visible,
            own_start=visible if self.dataset.traits.repeats else past.offsets[owners],
            own_stop=own_stop if self._ordered else past.offsets[owners + 1],
        )

    def _hard_negatives(self, dice: Dice, events: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """[kinds, H, P] items or -1: from each event's list, a stretch at a random place."""
        config = self.recipe.negatives
        if self.hard is None or not config.hard_shares:
            return np.zeros((0, 0, len(events)), dtype=np.int64)
        lists = self.hard[events][:, list(config.hard_shares)].transpose(1, 2, 0).astype(np.int64)
        lengths = (lists >= 0).sum(axis=1, keepdims=True)
        steps = np.arange(min(config.hard_count, lists.shape[1]))[:, None]
        places = ((dice.roll(keys) * lengths).astype(int) + steps) % lengths.clip(1)
        return np.where(steps < lengths, np.take_along_axis(lists, places, axis=1), -1)

    def _cells(
        self, positions: Positions, pool: Pool, width: int
    ) -> tuple[Tensor, np.ndarray, np.ndarray]:
        self._columns[pool.items] = np.arange(len(pool.items))
        columns = self._columns[positions.past.items]
        self._columns[pool.items] = -1
        is_positive = positions.past.is_positive
        masked = self._resident.cells(
            positions.own_columns(np.where(is_positive, columns, -1)), width
        )
        if not is_positive.all():
            # An item that was only viewed may be a negative, unless it is the target itself.
            own = columns[positions.targets]
            itself = self._resident.cells(
                Spans(own, np.arange(len(own)), np.arange(len(own)) + (own >= 0)), width
            )
            masked = torch.cat([masked, itself])
        if not self.recipe.model.repeat_boost:
            return masked, columns[:0], np.zeros(0, dtype=np.float32)
        boosted, cells, inputs = positions.repeats(columns)
        return masked, boosted * width + cells % width, inputs
