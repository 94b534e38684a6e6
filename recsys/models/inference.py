"""Running the towers over whole tables, in float32 and without gradients."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from recsys.data.queries import Queries
from recsys.data.ragged import offsets_of
from recsys.data.serving_data import ServingData
from recsys.data.trends import trend_inputs
from recsys.models.fields import FieldInputs
from recsys.models.packing import pack
from recsys.models.towers import TwoTower, UserInputs

T = TypeVar("T")
ITEMS_AT_ONCE = 2**15
TOKENS_AT_ONCE = 2**12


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
def embed_items(model: TwoTower, data: ServingData, items: np.ndarray | None = None) -> np.ndarray:
    """Return [n, d + 1] for these items, or for all: a unit vector, then the item's prior."""
    items = np.arange(len(data.items)) if items is None else items
    vectors = torch.empty(len(items), model.spec.config.dimension + 1, device=model.device)
    for start in range(0, len(items), ITEMS_AT_ONCE):
        span = slice(start, start + ITEMS_AT_ONCE)
        rows, block = items[span], data.items.features.take(items[span])
        inputs = to_device(FieldInputs.of(block, data.items.id_rows[rows]), model.device)
        trends = trend_inputs(data.recent[rows, -model.items.speeds :])
        if model.items.engagement is not None and data.engagement is not None:
            figures = model.items.engagement.figures(block, data.engagement[rows])
            trends = np.hstack([trends, figures])
        vectors[span, :-1] = model.items(inputs)
        vectors[span, -1:] = model.items.prior(
            inputs, torch.from_numpy(trends[:, None]).to(model.device)
        )
    if penalty := model.spec.config.popularity_penalty:
        counts = torch.from_numpy(np.log1p(data.recent[items, -1]))
        vectors[:, -1] -= penalty * counts.to(model.device)
    return vectors.cpu().numpy()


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
