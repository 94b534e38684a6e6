"""Finding the items that meet a rule's conditions."""

import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from recsys.blend.rules import Condition, Rules
from recsys.common.errors import QueryError, suggest
from recsys.data.facets import Facet, Facets
from recsys.data.periods import DURATION, UNITS
from recsys.sources.ranking import Allowed

AGE = re.compile(f"{DURATION.pattern} ago")


class Matcher:
    """Judges items by conditions, and notes each value that no item has."""

    def __init__(self, facets: Facets, now: float) -> None:
        """Ages count back from `now`, in Unix seconds."""
        self._facets, self._now = facets, now
        self.unknown_values: dict[str, list[str]] = {}

    def facet(self, name: str) -> Facet:
        """Return an attribute, or raise with the choices."""
        if name not in self._facets:
            hint = suggest(name, self._facets) or "Declare it in data.item_filters."
            raise QueryError(f"Items have no attribute '{name}' for rules. {hint}")
        return self._facets[name]

    def capped(self, name: str) -> Facet:
        """Return an attribute that `max_per` names."""
        if not (facet := self.facet(name)).has_labels:
            raise QueryError(
                f"max_per: '{name}' is a {facet.kind}. A cap needs a category or tags."
            )
        return facet

    def check(self, rules: Rules) -> None:
        """Raise for a rule that the attributes, which hold no item yet, do not suit."""
        for where in (rules.where, *(boost.where for boost in rules.boost)):
            self.narrowed(Allowed(np.zeros(0, dtype=bool)), where)
        for name in rules.max_per:
            self.capped(name)

    def narrowed(self, allowed: Allowed, where: Mapping[str, Condition]) -> Allowed:
        """Return the allowed items that meet every condition."""
        for name, condition in where.items():
            if condition.any_of is not None:
                allowed = allowed.among(self._having(name, condition.any_of))
            if (span := self._span(name, condition)) is not None:
                allowed = allowed.among(self.facet(name).between(*span))
            allowed = allowed.without(self._having(name, condition.none_of))
        return allowed

    def _having(self, name: str, values: list[str]) -> np.ndarray:
        facet, found = self.facet(name), [np.zeros(0, dtype=np.int32)]
        for value in dict.fromkeys(values):
            is_label = facet.has_labels
            found.append(
                facet.labelled(value) if is_label else facet.between(*self._read(name, value))
            )
            if not len(found[-1]) and value not in self.unknown_values.setdefault(name, []):
                self.unknown_values[name].append(value)
        return np.concatenate(found)

    def _span(self, name: str, condition: Condition) -> tuple[float, float] | None:
        """The lowest and the highest value that the condition's bounds let through."""
        lows, highs = [], []
        if condition.min is not None:
            lows.append(self._read(name, condition.min)[0])
        if condition.above is not None:
            lows.append(math.nextafter(self._read(name, condition.above)[1], math.inf))
        if condition.max is not None:
            highs.append(self._read(name, condition.max)[1])
        if condition.below is not None:
            highs.append(math.nextafter(self._read(name, condition.below)[0], -math.inf))
        if not (lows or highs):
            return None
        return max(lows, default=-math.inf), min(highs, default=math.inf)

    def _read(self, name: str, text: str) -> tuple[float, float]:
        """The first and the last value that a text stands for. They differ for a whole day."""
        facet = self.facet(name)
        if facet.has_labels:
            raise QueryError(f"'{name}' is a {facet.kind}. A range needs a number or a date.")
        try:
            if facet.kind == "date":
                return _moments(text, facet.time_zone, self._now)
            number = float({"true": "1", "false": "0"}.get(text.lower(), text))
            if not math.isnan(number):
                return number, number
        except ValueError, OverflowError:
            pass
        example = "2025-03-01, 2025-03-01T12:00 or '7d ago'" if facet.kind == "date" else "4.5"
        raise QueryError(f"'{name}' is a {facet.kind}. Write one like {example}, not {text!r:.80}.")


def _moments(text: str, time_zone: str, now: float) -> tuple[float, float]:
    if age := AGE.fullmatch(text):
        return (now - float(age[1]) * UNITS[age[2]],) * 2
    if re.fullmatch(r"\d{9,13}", text):
        return (int(text) / (1000 if len(text) > 11 else 1),) * 2
    first = datetime.fromisoformat(text)
    first = first if first.tzinfo else first.replace(tzinfo=ZoneInfo(time_zone))
    is_day = len(text) <= len("2025-03-01")
    last = first + timedelta(days=1, microseconds=-1) if is_day else first
    return first.timestamp(), last.timestamp()
