"""Feature transforms. Every kind but `vector` turns a value into a bag of weighted tokens."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from recsys.data.ragged import offsets_of, owners_of, ranges
from recsys.errors import DataError

Kind = Literal["category", "tags", "number", "date", "text", "vector"]
MISSING = 0
"""Each field's first token, which stands for an absent or unknown value."""
TRANSFER = "transfer"
"""The user feature that holds another release's vector of the user."""
NUMBER_KNOTS = 16
MAX_TOKENS_PER_VALUE = 256

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORDS = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """Lower-case words. Chinese and Japanese give single characters and adjacent pairs.

    >>> words("Red 保温杯")
    ['red', '保', '温', '杯', '保温', '温杯']
    """
    found: list[str] = []
    for run, word in _WORDS.findall(folded(text)):
        found += [word] if word else [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
    return found


class Field(BaseModel):
    """One feature's transform, fitted on training rows only."""

    name: str
    kind: Kind
    vocabulary: list[str] = []
    rarity: list[float] = []
    """The inverse document frequency of each token of a text."""
    knots: list[float] = []
    """Quantiles of a number. A value is a blend of the two around it, so skew does no harm."""
    width: int = 0
    """The length of a vector."""
    separator: str | None = None
    encoder: str | None = None
    """As declared, so that a request's raw value is read as the table's were."""
    transferred: bool = False
    """Whether this vector came from another release, and not from a table."""

    @classmethod
    def fit(cls, name: str, kind: Kind, values: Iterable[Any], min_count: int = 1) -> Self:
        present = [value for value in values if value is not None]
        field = cls(name=name, kind=kind)
        if kind == "vector":
            field.width = len(present[0]) if present else 0
        elif kind in ("number", "date"):
            levels = np.linspace(0, 1, NUMBER_KNOTS)
            knots = np.quantile(present, levels, method="nearest") if present else []
            field.knots = np.unique(knots).tolist()
        else:
            counts = Counter(token for value in present for token in field._tokens(value))
            field.vocabulary = sorted(token for token, n in counts.items() if n >= min_count)
            if kind == "text":
                field.rarity = [math.log1p(len(present) / counts[t]) for t in field.vocabulary]
        return field

    def grown(self, values: Iterable[Any], min_count: int) -> "Field":
        seen = Field.fit(self.name, self.kind, values, min_count).vocabulary
        new = [token for token in seen if token not in self._rows]
        rarity = self.rarity + [max(self.rarity)] * len(new) if self.rarity else []
        return Field.model_validate(
            self.model_dump() | {"vocabulary": self.vocabulary + new, "rarity": rarity}
        )

    @property
    def size(self) -> int:
        """The embedding rows that this field needs."""
        return 1 + len(self.vocabulary) + len(self.knots)

    def bag(self, value: Any) -> dict[int, float]:
        """Token to weight. A vector that is present has an empty bag."""
        if value is None:
            return {MISSING: 1.0}
        if self.kind == "vector":
            return {}
        if self.kind in ("number", "date"):
            return self._blend(value)
        known = [self._rows[token] for token in self._tokens(value) if token in self._rows]
        weights = {row: self.rarity[row - 1] if self.rarity else 1.0 for row in known}
        norm = math.hypot(*weights.values())
        return {row: weight / norm for row, weight in weights.items()} or {MISSING: 1.0}

    def _blend(self, number: float) -> dict[int, float]:
        above = bisect_right(self.knots, number)
        if above in (0, len(self.knots)):
            return {max(above, 1) if self.knots else MISSING: 1.0}
        low, high = self.knots[above - 1], self.knots[above]
        share = (number - low) / (high - low)
        return {above: 1 - share, above + 1: share}

    def _tokens(self, value: Any) -> list[str]:
        if self.kind == "text":
            tokens = words(value)
        else:
            labels = [value] if self.kind == "category" else value
            tokens = [folded(label).rstrip(".") for label in labels]
        return list(dict.fromkeys(tokens))[:MAX_TOKENS_PER_VALUE]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.vocabulary, start=1)}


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

    def take(self, rows: np.ndarray) -> "Features":
        width = len(self.fields)
        bags = (rows[:, None].astype(np.int64) % len(self) * width + np.arange(width)).ravel()
        starts, stops = self.offsets[bags], self.offsets[bags + 1]
        flat = ranges(starts, stops)
        offsets = offsets_of(stops - starts)
        return Features(
            self.fields, offsets, self.tokens[flat], self.weights[flat], self.vectors[rows]
        )

    def grown(self, columns: Mapping[str, Sequence[Any]], min_count: int = 2) -> "Features":
        """The same rows, with the columns' new values at the end of each vocabulary."""
        fields = [field.grown(columns.get(field.name, []), min_count) for field in self.fields]
        tokens = moved_tokens(self.fields, fields)[self.tokens].astype(np.int32)
        return replace(self, fields=fields, tokens=tokens)

    def replacing(self, rows: np.ndarray, others: "Features") -> "Features":
        """With `others` in place of these rows."""
        sources = np.arange(len(self))
        sources[rows] = len(self) + np.arange(len(others))
        return self.followed_by(others).take(sources)

    def thinned(self, fields: np.ndarray, tokens: np.ndarray) -> "Features":
        """Only what the [n, F] and [tokens] masks pick. A field that is left out is missing.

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

    def beside(self, other: "Features") -> "Features":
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

    def followed_by(self, other: "Features") -> "Features":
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
