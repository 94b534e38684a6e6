"""Feature transforms. Every kind but `vector` turns a value into a bag of weighted tokens."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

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
    """Return text in the form in which labels are compared: NFKC, without case."""
    return unicodedata.normalize("NFKC", text).casefold()


def label_key(label: str) -> str:
    """Return what a filter compares: the label as the model reads it, with `true` as 1.

    >>> label_key("Toys."), label_key("TRUE"), label_key("0")
    ('toys', '1', '0')
    """
    key = folded(label).rstrip(".")
    return {"true": "1", "false": "0"}.get(key, key)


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

    def grown(self, values: Iterable[Any], min_count: int) -> Field:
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
