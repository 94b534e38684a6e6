"""Embedding the fields of a user, an item or a request, and joining them into one vector."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.features import Features
from recsys.data.transforms import Field

SPARSE_ABOVE = 2**16
"""Larger tables get row-sparse gradients, so that a step's cost does not grow with them."""
INITIAL_SCALE = 0.02
_fills_tables = ContextVar("fills_tables", default=True)


class FieldInputs(NamedTuple):
    """`Features` and id rows of n entities, as tensors."""

    id_rows: Tensor
    offsets: Tensor
    tokens: Tensor
    weights: Tensor
    vectors: Tensor

    @classmethod
    def of(cls, features: Features, id_rows: np.ndarray | None = None) -> Self:
        id_rows = np.zeros(len(features)) if id_rows is None else id_rows
        indices = (id_rows, features.offsets, features.tokens)
        arrays = [*(a.astype(np.int64) for a in indices), features.weights, features.vectors]
        return cls(*map(torch.from_numpy, arrays))


def embedding(rows: int, width: int, scale: float = INITIAL_SCALE) -> nn.Embedding:
    """Return a random table, with sparse gradients if it is large."""
    weight = torch.empty(rows, width)
    if rows <= SPARSE_ABOVE or _fills_tables.get():
        weight.normal_(std=scale)
    return nn.Embedding.from_pretrained(weight, freeze=False, sparse=rows > SPARSE_ABOVE)


@contextmanager
def tables_left_empty() -> Iterator[None]:
    """Within the block, a large table is left untouched, and so takes neither time nor memory."""
    token = _fills_tables.set(False)
    try:
        yield
    finally:
        _fills_tables.reset(token)


class FieldEncoder(nn.Module):
    """One embedding for each field, with the id first if `id_rows` is not 0."""

    def __init__(self, fields: list[Field], id_rows: int, dimension: int, mapper: int = 0) -> None:
        super().__init__()
        self.count = len(fields) + bool(id_rows)
        self.ids = embedding(id_rows, dimension) if id_rows else None
        self.tokens = embedding(sum(f.size for f in fields), dimension) if fields else None
        self.widths = {place: field.width for place, field in enumerate(fields) if field.width}
        self.projections = nn.ParameterList(
            torch.randn(width, dimension) * INITIAL_SCALE for width in self.widths.values()
        )
        self.mappers = nn.ModuleDict(
            {
                str(place): _mapper(field.width, mapper, dimension)
                for place, field in enumerate(fields)
                if field.transferred and mapper
            }
        )

    def forward(self, inputs: FieldInputs) -> list[Tensor]:
        """`count` tensors of [n, d]."""
        embedded = [self.ids(inputs.id_rows)] if self.ids else []
        if self.tokens is None:
            return embedded
        bags = nn.functional.embedding_bag(
            inputs.tokens,
            self.tokens.weight,
            inputs.offsets,
            mode="sum",
            sparse=self.tokens.sparse,
            per_sample_weights=inputs.weights,
            include_last_offset=True,
        )
        fields = list(bags.view(-1, self.count - len(embedded), bags.shape[1]).unbind(1))
        start = 0
        with torch.autocast(bags.device.type, enabled=False):
            for (place, width), matrix in zip(self.widths.items(), self.projections, strict=True):
                vectors = inputs.vectors[:, start : start + width]
                fields[place] = fields[place] + vectors @ matrix
                if str(place) in self.mappers:
                    fields[place] = fields[place] + self.mappers[str(place)](vectors)
                start += width
        return embedded + fields


def _mapper(width: int, hidden: int, dimension: int) -> nn.Module:
    """What a network adds to the linear map. A missing vector is zeros, and stays so."""
    first, last = nn.Linear(width, hidden, bias=False), nn.Linear(hidden, dimension, bias=False)
    nn.init.normal_(first.weight)
    nn.init.zeros_(last.weight)
    return nn.Sequential(first, nn.GELU(), last)


class Join(nn.Module):
    """A network over the concatenated parts, with their sum as its skip connection."""

    def __init__(self, parts: int, dimension: int, hidden: int) -> None:
        super().__init__()
        self.network = None
        if hidden and parts > 1:
            output = nn.Linear(hidden, dimension, bias=False)
            nn.init.zeros_(output.weight)
            self.network = nn.Sequential(nn.Linear(parts * dimension, hidden), nn.GELU(), output)

    def forward(self, parts: list[Tensor]) -> Tensor:
        """Tensors of [n, d] to [n, d]."""
        total = sum(parts[1:], parts[0])
        return total + self.network(torch.cat(parts, dim=1)) if self.network else total
