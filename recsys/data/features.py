"""The encoded features of many rows, as flat bags of tokens beside their vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsys.common.errors import DataError
from recsys.data.ragged import offsets_of, owners_of, ranges
from recsys.data.transforms import Field


@dataclass
class Features:
    """The encoded features of n rows, as n * F bags in row order."""

    fields: list[Field]
    offsets: np.ndarray
    """[n * F + 1]"""
    tokens: np.ndarray
    """Rows of one embedding table, in which the fields follow each other."""
    weights: np.ndarray
    vectors: np.ndarray
    """[n, summed widths]: the vector fields side by side, each of unit length or zero."""

    @classmethod
    def encode(cls, fields: list[Field], columns: Mapping[str, Sequence[Any]], rows: int) -> Self:
        """Encode `rows` rows. A field with no column is missing in all of them."""
        values = [columns.get(field.name) or [None] * rows for field in fields]
        bases = first_tokens(fields).tolist()
        lengths: list[int] = []
        tokens: list[int] = []
        weights: list[float] = []
        for row in zip(*values, strict=True):
            for field, base, value in zip(fields, bases, row, strict=True):
                bag = field.bag(value)
                lengths.append(len(bag))
                tokens += [base + token for token in bag]
                weights += bag.values()
        pairs = zip(fields, values, strict=True)
        vectors = [_unit_rows(field, column) for field, column in pairs if field.width]
        return cls(
            fields,
            offsets_of(np.array(lengths, dtype=int)),
            np.array(tokens, dtype=np.int32),
            np.array(weights, dtype=np.float32),
            np.hstack([np.zeros((rows, 0), dtype=np.float32), *vectors]),
        )

    def __len__(self) -> int:
        return len(self.vectors)

    @property
    def are_missing(self) -> np.ndarray:
        """[n] True where no field has a known value."""
        return np.asarray(self.missing.all(axis=1))

    @property
    def missing(self) -> np.ndarray:
        """[n, F] True where a field's value is absent or unknown."""
        blank = first_tokens(self.fields)
        marks = offsets_of(np.isin(self.tokens, blank))[self.offsets]
        return np.diff(marks).reshape(len(self), len(blank)) > 0

    @property
    def bags(self) -> np.ndarray:
        """[tokens] the bag of each token: its row * F + its field."""
        return owners_of(np.diff(self.offsets))

    def vectors_of(self, place: int) -> np.ndarray:
        """[n, width] of the field at this place."""
        start = sum(field.width for field in self.fields[:place])
        return self.vectors[:, start : start + self.fields[place].width]

    def transferred(self) -> dict[str, list[Any]]:
        """The columns that no table or profile holds, as `encode` takes them."""
        return {
            field.name: [row.tolist() if row.any() else None for row in self.vectors_of(place)]
            for place, field in enumerate(self.fields)
            if field.transferred
        }

    def matrix(self) -> Any:
        """A sparse [n, tokens + summed widths] matrix of the bags' weights and the vectors."""
        from scipy import sparse

        size = sum(field.size for field in self.fields)
        starts = self.offsets[np.arange(len(self) + 1) * len(self.fields)]
        bags = sparse.csr_array((self.weights, self.tokens, starts), (len(self), size))
        return sparse.hstack([bags, sparse.csr_array(self.vectors)], format="csr")

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[rows * F] each: where the bags of these rows start and stop."""
        width = len(self.fields)
        bags = (rows[:, None].astype(np.int64) % len(self) * width + np.arange(width)).ravel()
        return self.offsets[bags], self.offsets[bags + 1]

    def take(self, rows: np.ndarray) -> Features:
        if not self.fields:
            return Features([], self.offsets, self.tokens, self.weights, self.vectors[rows])
        starts, stops = self.spans(rows)
        flat = ranges(starts, stops)
        offsets = offsets_of(stops - starts)
        return Features(
            self.fields, offsets, self.tokens[flat], self.weights[flat], self.vectors[rows]
        )

    def grown(self, columns: Mapping[str, Sequence[Any]], min_count: int = 2) -> Features:
        """Return the same rows, with the columns' new values appended to each vocabulary."""
        fields = [field.grown(columns.get(field.name, []), min_count) for field in self.fields]
        tokens = moved_tokens(self.fields, fields)[self.tokens].astype(np.int32)
        return replace(self, fields=fields, tokens=tokens)

    def replacing(self, rows: np.ndarray, others: Features) -> Features:
        """With `others` in place of these rows."""
        sources = np.arange(len(self))
        sources[rows] = len(self) + np.arange(len(others))
        return self.followed_by(others).take(sources)

    def thinned(self, fields: np.ndarray, tokens: np.ndarray) -> Features:
        """Keep what the [n, F] and [tokens] masks pick. A dropped field becomes missing.

        A bag keeps its norm, so a field that stays must keep a token.
        """
        bags, hidden = self.bags, np.flatnonzero(~fields.ravel())
        kept = tokens & fields.ravel()[bags]
        before, after = (np.bincount(bags, self.weights**2 * of, fields.size) for of in (1, kept))
        weights = self.weights * np.sqrt(before / after.clip(1e-12), dtype=np.float32)[bags]
        lengths = np.bincount(bags[kept], minlength=fields.size)
        places = offsets_of(lengths)[hidden]
        widths = [field.width for field in self.fields]
        return Features(
            self.fields,
            offsets_of(lengths + ~fields.ravel()),
            np.insert(self.tokens[kept], places, first_tokens(self.fields)[hidden % len(widths)]),
            np.insert(weights[kept], places, 1),
            self.vectors * np.repeat(fields, widths, axis=1),
        )

    def beside(self, other: Features) -> Features:
        """The same rows, with the fields of `other` after these."""
        both = (self, other)
        lengths = np.hstack([np.diff(f.offsets).reshape(len(f), len(f.fields)) for f in both])
        order = np.argsort(
            np.concatenate([f.bags // max(len(f.fields), 1) for f in both]), kind="stable"
        )
        shifted = other.tokens + np.int32(sum(field.size for field in self.fields))
        return Features(
            self.fields + other.fields,
            offsets_of(lengths.ravel()),
            np.concatenate([self.tokens, shifted])[order],
            np.concatenate([self.weights, other.weights])[order],
            np.hstack([self.vectors, other.vectors]),
        )

    def followed_by(self, other: Features) -> Features:
        return Features(
            self.fields,
            np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            np.concatenate([self.tokens, other.tokens]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.vectors, other.vectors]),
        )


def first_tokens(fields: list[Field]) -> np.ndarray:
    """[F] where each field's rows begin in the shared table."""
    return offsets_of(np.array([field.size for field in fields], dtype=int))[:-1]


def moved_tokens(old: list[Field], new: list[Field]) -> np.ndarray:
    """Where each row of the old table lies once the vocabularies have grown."""
    starts = first_tokens(new)
    return ranges(starts, starts + np.array([field.size for field in old], dtype=int))


def _unit_rows(field: Field, column: Sequence[Any]) -> np.ndarray:
    matrix = np.zeros((len(column), field.width), dtype=np.float32)
    for row, vector in enumerate(column):
        if vector is None:
            continue
        if len(vector) != field.width:
            raise DataError(
                f"A vector of '{field.name}' has {len(vector)} numbers, not {field.width}."
            )
        matrix[row] = vector
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
