"""Building batches. Each is a pure function of the seed, the epoch and the step."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recsys.data.dataset import UNKNOWN, UNTIMED, Dataset, Histories, Part
from recsys.data.features import Features
from recsys.data.ragged import owners_of, ranges, round_up
from recsys.data.trends import TrendTable
from recsys.models.fields import FieldInputs
from recsys.models.packing import pack
from recsys.models.towers import UserInputs
from recsys.objectives.negatives import NegativeSampler, Pool, Sampler
from recsys.objectives.positives import draw_copies, sampling_rates
from recsys.training.config import Recipe
from recsys.training.positions import Positions
from recsys.training.step import Batch, Cursor, Step
from recsys.training.windows import Baskets, Windows, cut_windows, group_into_steps

WARMUP = 0.05
SHAPE_STEP = 64
"""Sizes are rounded up to this, as CPU kernels for bfloat16 are compiled for each new shape."""
BLANK_RATE = 0.15
"""How often a profile, a context or a time is hidden, since a request may come without it."""


class Batches:
    def __init__(self, dataset: Dataset, recipe: Recipe, trends: TrendTable | None) -> None:
        self.dataset, self.recipe, self.trends = dataset, recipe, trends
        self._starts = dataset.bounds[:, Part.TRAIN]
        self._stops = dataset.bounds[:, Part.VALIDATION]
        self._ordered = dataset.traits.ordered
        self.baskets = Baskets(dataset.events, dataset.traits.strict and self._ordered)
        self._reads_history = recipe.model.history_encoder() is not None
        training = dataset.events_in(Part.TRAIN)
        targets = dataset.events.items[training[dataset.weights[training] > 0]]
        counts = np.bincount(targets, minlength=len(dataset.items))
        self._rates = sampling_rates(counts, recipe.train.resample)
        self.sampler: Sampler = NegativeSampler(recipe.negatives, counts * self._rates)
        blank = Features.encode(dataset.users.features.fields, {}, 1)
        self._profiles = dataset.users.features.followed_by(blank)
        self._columns = np.full(len(dataset.items), -1)

    def steps(self, start: Cursor) -> Iterator[Step]:
        epochs = self.recipe.train.epochs
        for epoch in range(start.epoch, epochs):
            order, plan = self.plan(np.random.default_rng([self.recipe.seed, epoch]))
            for step in range(start.step if epoch == start.epoch else 0, len(plan)):
                rng = np.random.default_rng([self.recipe.seed, epoch, step + 1])
                progress = (epoch + (step + 0.5) / len(plan)) / epochs
                yield Step(
                    self._build(rng, plan[step], order),
                    Cursor(epoch, step + 1) if step + 1 < len(plan) else Cursor(epoch + 1),
                    progress,
                    self.recipe.train.learning_rate * self.rate(progress),
                    seed=int(rng.integers(2**31)),
                )

    def plan(self, rng: np.random.Generator) -> tuple[np.ndarray | None, list[Windows]]:
        """An epoch: the order in which to read the events, if not as stored, and each step."""
        order = None if self._ordered else self._shuffled_events(rng)
        length = self.recipe.model.max_length
        windows = cut_windows(rng, self._starts, self._stops, self.baskets, length).limited()
        groups = group_into_steps(rng, windows, self.recipe.train.batch_size)
        return order, [windows.take(group) for group in groups]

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
        dataset, model = self.dataset, self.recipe.model
        starts = self._starts[windows.users]
        stops = self._stops[windows.users]
        if self._ordered:
            stops = self.baskets.stop_of(windows.last_target - 1)
        stored = ranges(starts, stops) if order is None else order[ranges(starts, stops)]
        past = Histories(
            np.append(0, np.cumsum(stops - starts)),
            dataset.events.items[stored],
            dataset.events.times[stored],
        )
        shift = past.offsets[:-1] - starts
        positions, weights, copies = self._positions(rng, windows, past, stored, shift)
        owners, targets = positions.owners, past.items[positions.targets]
        pool = self.sampler.sample(rng, np.repeat(targets, copies), np.repeat(owners, copies))

        first = windows.start + shift
        read = past.cut(first, windows.stop + shift if self._reads_history else first)
        items, rows = np.unique(
            np.concatenate([pool.items, targets, read.items]), return_inverse=True
        )
        negatives, positives, read.items = np.split(rows, np.cumsum([len(pool.items), len(owners)]))
        read.times = _hide(rng, read.times, BLANK_RATE / 4, UNTIMED)
        read.times[np.repeat(rng.random(len(read)) < BLANK_RATE / 4, read.lengths)] = UNTIMED
        packed, slots = pack(read)
        has_history = (positions.visible > past.offsets[owners]) & self._reads_history
        slots = np.where(has_history, slots[owners] + positions.visible - 1 - first[owners], -1)

        items = np.resize(items, round_up(len(items), 2 * SHAPE_STEP))
        item_ids = _hide(rng, dataset.items.id_rows[items], model.id_dropout, UNKNOWN)
        users = _hide(rng, windows.users, BLANK_RATE, len(dataset.users))
        user_ids = _hide(rng, dataset.users.id_rows[windows.users], model.id_dropout, UNKNOWN)
        contexts = _hide(rng, dataset.context_rows[stored[positions.targets]], BLANK_RATE, 0)
        contexts, context_of = np.unique(contexts, return_inverse=True)

        height = round_up(len(owners), SHAPE_STEP)
        width = round_up(len(pool.items) + 1, SHAPE_STEP)
        masked, repeat_cells, repeat_inputs = self._cells(positions, pool, width)
        trends, periods = np.zeros((0, 0, 0), dtype=np.float16), np.zeros_like(owners)
        if self.trends:
            trends = self.trends.inputs[items]
            periods = self.trends.period_of(past.times[positions.targets])
        return Batch(
            items=FieldInputs.of(dataset.items.features.take(items), item_ids),
            trends=torch.from_numpy(trends),
            users=UserInputs(
                histories=packed,
                slots=_tensor(slots, height),
                profiles=FieldInputs.of(self._profiles.take(users), user_ids),
                profile_of=_tensor(owners, height),
                contexts=FieldInputs.of(dataset.contexts.take(contexts)),
                context_of=_tensor(context_of, height),
            ),
            periods=_tensor(periods, height),
            positives=_tensor(positives, height),
            weights=_tensor((weights / max(weights.sum(), 1e-30)).astype(np.float32), height),
            negatives=_tensor(negatives, width),
            draws=_tensor(pool.draws, width),
            log_q=_tensor(pool.log_q, width, np.inf),
            masked=torch.from_numpy(masked),
            repeat_cells=torch.from_numpy(repeat_cells),
            repeat_inputs=torch.from_numpy(repeat_inputs),
        )

    def _positions(
        self,
        rng: np.random.Generator,
        windows: Windows,
        past: Histories,
        stored: np.ndarray,
        shift: np.ndarray,
    ) -> tuple[Positions, np.ndarray, np.ndarray]:
        """The positions, with the [P] weights and copies of their positives."""
        events = ranges(windows.first_target, windows.last_target)
        owners = owners_of(windows.last_target - windows.first_target)
        local = events + shift[owners]
        copies = draw_copies(rng, self._rates[past.items[local]])
        weights = self.dataset.weights[stored[local]] * copies
        # A step keeps one position even if no positive is left, so that its shapes are not empty.
        kept = np.flatnonzero(weights) if weights.any() else np.zeros(1, dtype=int)
        events, owners, local = events[kept], owners[kept], local[kept]
        visible = self.baskets.start_of(events) + shift[owners]
        own_stop = self.baskets.stop_of(events) + shift[owners]
        positions = Positions(
            past,
            owners,
            local,
            visible,
            own_start=visible if self.dataset.traits.repeats else past.offsets[owners],
            own_stop=own_stop if self._ordered else past.offsets[owners + 1],
        )
        return positions, weights[kept], np.maximum(copies[kept], 1)

    def _cells(
        self, positions: Positions, pool: Pool, width: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._columns[pool.items] = np.arange(len(pool.items))
        columns = self._columns[positions.past.items]
        self._columns[pool.items] = -1
        rows, own = positions.own_cells(columns)
        if not self.recipe.model.repeat_boost:
            return rows * width + own, rows[:0], np.zeros(0, dtype=np.float32)
        boosted, cells, inputs = positions.repeats(columns)
        return rows * width + own, boosted * width + cells % width, inputs


def _hide(rng: np.random.Generator, rows: np.ndarray, rate: float, blank: int) -> np.ndarray:
    return np.where(rng.random(len(rows)) < rate, blank, rows)


def _tensor(values: np.ndarray, size: int, filler: float = 0) -> Tensor:
    padded = np.full((*values.shape[:-1], size), filler, dtype=values.dtype)
    padded[..., : values.shape[-1]] = values
    return torch.from_numpy(padded)
