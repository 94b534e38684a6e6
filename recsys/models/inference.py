"""Running the towers over whole tables, in float32 and without gradients."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from recsys.common.storage import Columns
from recsys.data.serving_data import ServingData
from recsys.data.trends import trend_inputs
from recsys.models.encoder import LOOKED_UP, PACKED, USER_IDS, Encoder
from recsys.models.fields import FieldInputs
from recsys.models.files import build_model, weights_of
from recsys.models.towers import Packed, TwoTower, UserInputs

ITEMS_AT_ONCE = 2**15


def to_device[T](value: T, device: torch.device) -> T:
    """Move a tensor, or named tuples of them."""
    if device.type == "cpu":
        return value
    held: Any = value
    if isinstance(held, Tensor):
        return held.to(device, non_blocking=True)  # type: ignore[return-value]
    moved: T = type(held)(*(to_device(part, device) for part in held))
    return moved


def embed_items(
    model: TwoTower, data: ServingData, items: np.ndarray | None = None, scratch: Path | None = None
) -> np.ndarray:
    """Return [n, d + 1] for these items, or for all: a unit vector, then the item's prior.

    With a `scratch` folder, the result is mapped from a nameless file there.
    """
    items = np.arange(len(data.items)) if items is None else items
    vectors = np.empty((len(items), model.spec.config.dimension + 1), dtype=np.float32)
    if scratch:
        with TemporaryFile(dir=scratch) as file:
            vectors = np.asarray(np.memmap(file, vectors.dtype, "w+", shape=vectors.shape))
    with torch.no_grad():
        for span, inputs, priors in _item_blocks(model, data, items):
            vectors[span, :-1], vectors[span, -1] = model.items(inputs).cpu().numpy(), priors
    return vectors


@torch.no_grad()
def item_priors(model: TwoTower, data: ServingData) -> np.ndarray:
    """Return [items] the last column of `embed_items`."""
    blocks = _item_blocks(model, data, np.arange(len(data.items)))
    return np.concatenate([priors for _, _, priors in blocks])


def _item_blocks(
    model: TwoTower, data: ServingData, items: np.ndarray
) -> Iterator[tuple[slice, FieldInputs, np.ndarray]]:
    """Yield a span of the items, their inputs and their priors."""
    for start in range(0, len(items), ITEMS_AT_ONCE):
        span = slice(start, start + ITEMS_AT_ONCE)
        rows, block = items[span], data.items.features.take(items[span])
        inputs = to_device(FieldInputs.of(block, data.items.id_rows[rows]), model.device)
        trends = trend_inputs(data.recent[rows, -model.items.speeds :])
        if model.items.engagement is not None and data.engagement is not None:
            figures = model.items.engagement.figures(block, data.engagement[rows])
            trends = np.hstack([trends, figures])
        priors = model.items.prior(inputs, torch.from_numpy(trends[:, None]).to(model.device))
        penalties = model.spec.config.popularity_penalty * np.log1p(data.recent[rows, -1])
        yield span, inputs, priors[:, 0].cpu().numpy() - penalties


class TorchEncoder(Encoder):
    """Runs a model on its own device."""

    def __init__(self, model: TwoTower) -> None:
        self._model, self.reads_history = model, model.users.history is not None
        self.config, weights = model.spec.config.dump(), model.state_dict()
        self.weights = {name: weights[name].cpu().numpy() for name in LOOKED_UP if name in weights}

    @property
    def model(self) -> TwoTower:
        return self._model

    def with_weights(self, change: Callable[[Columns], Columns]) -> Encoder:
        weights = change(weights_of(self._model))
        rows = {"item_rows": len(weights["items.fields.ids.weight"])}
        spec = self._model.spec.model_copy(
            update=rows | {"user_rows": len(weights.get(USER_IDS, ()))}
        )
        return TorchEncoder(build_model(spec, {n: torch.from_numpy(w) for n, w in weights.items()}))

    @torch.no_grad()
    def boosts(self, inputs: np.ndarray) -> np.ndarray:
        assert self._model.repeat_boost
        return self._model.repeat_boost(self._sent(inputs)).cpu().numpy()

    @torch.no_grad()
    def run(self, inputs: Columns) -> np.ndarray:
        tensors = {name: self._sent(array) for name, array in inputs.items()}
        return user_vectors(self._model.users, tensors).cpu().numpy()

    def _sent(self, array: np.ndarray) -> Tensor:
        return to_device(torch.from_numpy(array), self._model.device)


def user_vectors(tower: Callable[..., Tensor], inputs: Mapping[str, Tensor]) -> Tensor:
    """From the tensors of `Encoder.inputs` to [Q, d + 1]."""
    history = inputs["history"].flatten(0, 1)
    items = torch.arange(history.shape[0], device=history.device).view_as(inputs["places"])
    return pad(tower(user_inputs({**inputs, "items": items}), history), (0, 1), value=1)


def user_inputs(tensors: Mapping[str, Tensor]) -> UserInputs:
    """From the tensors of `user_arrays` to what the user tower takes."""
    rows = tensors["id_rows"]
    each = torch.arange(rows.shape[0], device=rows.device)
    profiles, contexts = (
        FieldInputs(rows, *(tensors[f"{side}_{name}"] for name in FieldInputs._fields[1:]))
        for side in ("profile", "context")
    )
    histories = Packed(*(tensors[name] for name in PACKED))
    return UserInputs(
        histories, tensors["slots"], profiles, each, contexts, each, tensors["events"]
    )
