"""The one way in which serving reaches a model: arrays in and arrays out, by torch or by ONNX."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys.common.storage import Columns
from recsys.data.queries import Queries
from recsys.data.ragged import offsets_of
from recsys.models.groups import GroupsConfig, Types
from recsys.models.packing import pack

if TYPE_CHECKING:
    from recsys.models.towers import TwoTower

TOKENS_AT_ONCE = 2**12
PACKED = ("items", "places", "gaps", "types")
USER_IDS = "users.profile.ids.weight"
LOOKED_UP = (USER_IDS, "groups.keys", "groups.vectors")
"""The weights that are read as tables, outside any graph."""


class Encoder(ABC):
    """Runs the user tower and the repeat boost."""

    config: dict[str, Any]
    """The `model` section, as plain values."""
    weights: Columns
    """Those of `LOOKED_UP` that the model has."""
    reads_history: bool

    @property
    @abstractmethod
    def model(self) -> TwoTower:
        """The torch model, which training and the item tower need."""

    @abstractmethod
    def with_weights(self, change: Callable[[Columns], Columns]) -> Encoder:
        """Return an encoder whose id tables have been changed, and may have grown."""

    @abstractmethod
    def boosts(self, inputs: np.ndarray) -> np.ndarray:
        """From the rows of `Repeats.inputs` to what is added to those items' scores, [n]."""

    @abstractmethod
    def run(self, inputs: Columns) -> np.ndarray:
        """From the result of `inputs` to [Q, d + 1]."""

    def users(self, queries: Queries, item_vectors: np.ndarray) -> np.ndarray:
        """Return [Q, d + 1]: unit vectors, then a 1 that meets the prior in `item_vectors`."""
        tokens = np.minimum(queries.histories.lengths, self._length) + 1
        if tokens.sum() <= TOKENS_AT_ONCE:
            return self.run(self.inputs(queries, item_vectors))
        edges = np.flatnonzero(np.diff(offsets_of(tokens)[:-1] // TOKENS_AT_ONCE)) + 1
        blocks = (queries.take(rows) for rows in np.split(np.arange(len(queries)), edges))
        return np.vstack([self.run(self.inputs(block, item_vectors)) for block in blocks])

    def inputs(self, queries: Queries, item_vectors: np.ndarray) -> Columns:
        """Return `user_arrays`, with the [R, W, d + 1] vectors of their items as `history`."""
        arrays = user_arrays(queries, self._length)
        arrays["history"] = item_vectors[arrays.pop("items")]
        return arrays

    @cached_property
    def types(self) -> Types | None:
        """The group embeddings, if the model has them."""
        if "groups.keys" not in self.weights:
            return None
        config = GroupsConfig.parse(self.config["groups"], "model.groups")
        return Types(config, self.weights["groups.keys"], self.weights["groups.vectors"])

    @property
    def _length(self) -> int:
        return self.config["max_length"] if self.reads_history else 0


def user_arrays(queries: Queries, length: int) -> Columns:
    """Return one position a query, after the last of its latest `length` events."""
    histories = queries.histories.last(length)
    (packed, starts), lengths = pack(histories), histories.lengths
    arrays = dict(zip(PACKED, packed, strict=True))
    arrays["slots"] = np.where(lengths > 0, starts + lengths - 1, -1)
    arrays["events"] = queries.histories.lengths
    arrays["id_rows"] = queries.id_rows.astype(np.int64)
    for side, features in (("profile", queries.profiles), ("context", queries.contexts)):
        arrays[f"{side}_offsets"] = features.offsets
        arrays[f"{side}_tokens"] = features.tokens.astype(np.int64)
        arrays[f"{side}_weights"], arrays[f"{side}_vectors"] = features.weights, features.vectors
    return arrays
