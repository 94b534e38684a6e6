"""Row conditions such as `rating >= 4` or `event in [cart, buy]`. They are parsed, never run."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

_WITH_SIGN = re.compile(r"([^\[]+?)\s*([<>!=]=|[<>=])\s*([^<>=].*)")
_WITH_WORD = re.compile(r"(.+?)\s+((?:not )?(?:in(?=\s*[\[(])|starts with))\s*(.+)")


@dataclass(frozen=True)
class Comparison:
    """A parsed condition."""

    column: str
    operator: str
    """`<`, `<=`, `>`, `>=`, `in` or `starts with`."""
    values: list[str]
    negated: bool


def parse_condition(text: str) -> Comparison:
    """Parse one comparison, or raise a `ValueError` that shows how to write it.

    >>> parse_condition("event != 'page view'")
    Comparison(column='event', operator='in', values=['page view'], negated=True)
    """
    match = _WITH_SIGN.fullmatch(text) or _WITH_WORD.fullmatch(text)
    if not match or re.search(r"\s(and|or)\s.*([<>=]|\sin\s)", match[3], re.IGNORECASE):
        raise ValueError(
            f"cannot read {text!r}. Write one comparison, such as `rating >= 4`, "
            "`event in [cart, buy]` or `invoice not starts with C`; list several to require all."
        )
    column, operator, value = (part.strip() for part in match.groups())
    values = value.strip("[]()").split(",") if operator.endswith("in") else [value]
    return Comparison(
        column=_unquote(column),
        operator="in" if operator in ("=", "==", "!=") else operator.removeprefix("not "),
        values=[_unquote(value) for value in values],
        negated=operator.startswith(("not", "!")),
    )


def _unquote(text: str) -> str:
    return re.sub(r"""^(['"`])(.*)\1$""", r"\2", text.strip())


def _checked(text: str) -> str:
    parse_condition(text)
    return text


Condition = Annotated[str, AfterValidator(_checked)]
