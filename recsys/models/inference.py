"""Running the towers over whole tables, in float32 and without gradients."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from recsys.data.dataset import Histories
from recsys.data.features import Features
from recsys.data.ragged import offsets_of
from recsys.data.trends import trend_inputs
from recsys.models.fields import FieldInputs
from recsys.models.packing import pack
from recsys.models.towers import TwoTower, UserInputs

T = TypeVar("T")
ITEMS_AT_ONCE = 2**15
TOKENS_AT_ONCE = 2**12


@dataclass
class Queries:
    """Q requests, as the model sees them."""

    histories: Histories
    id_rows: np.ndarray
    profiles: Features
    contexts: Features

    def __len__(self) -> int:
        return len(self.id_rows)

    @property
    def are_blank(self) -> np.ndarray:
        """[Q] True where a query has no history, no profile and no context."""
        blank = self.histories.lengths == 0
        if blank.any():
            blank &= self.profiles.are_missing & self.contexts.are_missing
        return blank

    def take(self, rows: np.ndarray) -> "Queries":
        return Queries(
            self.histories.take(rows),
            self.id_rows[rows],
            self.profiles.take(rows),
            self.contexts.take(rows),
        )


def to_device(value: T, device: torch.device) -> T:
    """Move a tensor, or named tuples of them."""
    if device.type == "cpu":
        return value
    held: Any = value
    if isinstance(held, Tensor):
        return held.to(device, non_blocking=True)  # type: ignore[return-value]
    moved: T = type(held)(*(to_device(part, device) for part in held))
    return moved


@torch.no_grad()
def embed_items(
    model: TwoTower,
    features: Features,
    id_rows: np.ndarray,
    recent: np.ndarray,
    totals: np.ndarray | None,
) -> Tensor:
    """[n, d + 1]: unit vectors, then the prior.

    `recent` holds [n, K] decayed counts, and `totals` the [n, F, 2] totals of engagement.
    """
    vectors = torch.empty(len(id_rows), model.spec.config.dimension + 1, device=model.device)
    for start in range(0, len(id_rows), ITEMS_AT_ONCE):
        span = slice(start, start + ITEMS_AT_ONCE)
        block = features.take(np.arange(*span.indices(len(id_rows))))
        inputs = to_device(FieldInputs.of(block, id_rows[span]), model.device)
        trends = trend_inputs(recent[span])
        if model.items.engagement is not None and totals is not None:
            trends = np.hstack([trends, model.items.engagement.figures(block, totals[span])])
        vectors[span, :-1] = model.items(inputs)
        vectors[span, -1:] = model.items.prior(
            inputs, torch.from_numpy(trends[:, None]).to(model.device)
        )
    if penalty := model.spec.config.popularity_penalty:
        vectors[:, -1] -= penalty * torch.from_numpy(np.log1p(recent[:, -1])).to(model.device)
    return vectors


@torch.no_grad()
def embed_users(model: TwoTower, queries: Queries, item_vectors: Tensor) -> Tensor:
    """[Q, d + 1]: unit vectors, then a 1 that meets the prior in `item_vectors`."""
    length = model.spec.config.max_length if model.users.history else 0
    blocks = offsets_of(np.minimum(queries.histories.lengths, length) + 1)[:-1] // TOKENS_AT_ONCE
    vectors = torch.ones(len(queries), item_vectors.shape[1], device=model.device)
    for rows in np.split(np.arange(len(queries)), np.flatnonzero(np.diff(blocks)) + 1):
        block = queries if len(rows) == len(queries) else queries.take(rows)
        inputs = to_device(user_inputs(block, length), model.device)
        vectors[rows[0] : rows[-1] + 1, :-1] = model.users(inputs, item_vectors)
    return vectors


def user_inputs(queries: Queries, length: int) -> UserInputs:
    """One position a query, after the last of its latest `length` events."""
    histories = queries.histories.last(length)
    packed, starts = pack(histories)
    slots = np.where(histories.lengths > 0, starts + histories.lengths - 1, -1)
    each = torch.arange(len(queries))
    return UserInputs(
        histories=packed,
        slots=torch.from_numpy(slots),
        profiles=FieldInputs.of(queries.profiles, queries.id_rows),
        profile_of=each,
        contexts=FieldInputs.of(queries.contexts),
        context_of=each,
        events=torch.from_numpy(queries.histories.lengths),
    )
