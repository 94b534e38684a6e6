"""The towers' inputs in training, with some of them hidden as they may be in a request."""

import numpy as np
import torch

from recsys.data.dataset import UNKNOWN, Dataset
from recsys.data.features import Features
from recsys.data.hashing import Dice
from recsys.data.histories import UNTIMED, Histories
from recsys.data.ragged import ranges
from recsys.models.config import ModelConfig
from recsys.models.fields import FieldInputs
from recsys.models.packing import pack
from recsys.models.towers import Packed, UserInputs
from recsys.objectives.item_views import kept_values
from recsys.training.batches.positions import Positions, Targets
from recsys.training.batches.resident import Resident
from recsys.training.batches.step import padded
from recsys.training.batches.windows import Windows

BLANK_RATE = 0.15
"""How often a profile, a context or an id beside a history is hidden. For times it is half."""


class Inputs:
    """Builds the towers' inputs for a step, with some of them hidden at random."""

    def __init__(self, dataset: Dataset, model: ModelConfig, blank_rate: float) -> None:
        self.dataset, self.model, self.blank_rate = dataset, model, blank_rate
        self.reads_history = model.history_encoder() is not None
        blank = Features.encode(dataset.users.features.fields, {}, 1)
        self._profiles = dataset.users.features.followed_by(blank)

    def items(
        self, dice: Dice, items: np.ndarray, keys: np.ndarray, resident: Resident
    ) -> FieldInputs:
        """`keys` stand for the items in random draws."""
        model, catalogue = self.model, self.dataset.items
        id_rows = np.where(dice.roll(keys) < model.id_dropout, UNKNOWN, catalogue.id_rows[items])
        if not model.feature_dropout:
            return resident.fields(items, id_rows)
        features, width = catalogue.features.take(items), len(catalogue.features.fields)
        draws = dice.roll(keys[features.bags // width].astype(np.int64) << 32 | features.tokens)
        values = kept_values(features, draws, model.feature_dropout)
        every_field = np.ones((len(items), width), dtype=bool)
        return FieldInputs.of(features.thinned(every_field, values), id_rows)

    def users(
        self,
        dice: Dice,
        windows: Windows,
        targets: Targets,
        skipped: np.ndarray,
        positions: Positions,
        read: Histories,
        first: np.ndarray,
        height: int,
    ) -> UserInputs:
        """`read` holds each window's events, which begin at `first` in the positions' past.

        An event's key in random draws is its index less its window's `skipped`.
        """
        starts, keys = windows.start - skipped, targets.events - skipped[targets.owners]
        dataset, model, rate, owners = self.dataset, self.model, self.blank_rate, targets.owners
        is_untimed = dice.roll(ranges(starts, starts + read.lengths)) < rate / 4
        is_untimed |= np.repeat(dice.roll(starts) < rate / 4, read.lengths)
        packed, slots = pack(read.with_columns(times=np.where(is_untimed, UNTIMED, read.times)))
        events = positions.visible - positions.past.offsets[owners]
        events[dice.roll(keys) < model.history_dropout] = 0
        slots = slots[owners] + positions.visible - 1 - first[owners]
        users = np.where(dice.roll(starts) < rate, len(dataset.users), windows.users)
        # A stranger's history must do without the id.
        is_anonymous = dice.roll(starts) < max(model.id_dropout, rate * self.reads_history)
        id_rows = np.where(is_anonymous, UNKNOWN, dataset.users.id_rows[windows.users])
        contexts = np.where(dice.roll(keys) < rate, 0, dataset.context_rows[targets.stored])
        contexts, context_of = np.unique(contexts, return_inverse=True)
        return UserInputs(
            histories=Packed(*torch.from_numpy(packed)),
            slots=padded(np.where((events > 0) & self.reads_history, slots, -1), height),
            profiles=FieldInputs.of(self._profiles.take(users), id_rows),
            profile_of=padded(owners, height),
            contexts=FieldInputs.of(dataset.contexts.take(contexts)),
            context_of=padded(context_of, height),
            events=padded(events, height),
        )
