"""Row conditions such as `rating >= 4` or `event in [cart, buy]`. They are parsed, never run."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_WITH_SIGN = re.compile(
    rf"({_QUOTED}|(?!`)(?:(?!\sin\s*[\[(])[^<>=])+?)\s*([<>!=]=|[<>=])\s*([^<>=].*)", re.DOTALL
)
_WITH_WORD = re.compile(r"(.+?)\s+((?:not )?(?:in(?=\s*[\[(])|starts with))\s*(.+)", re.DOTALL)
_SECOND_COMPARISON = re.compile(r"\s(and|or)\s.*([<>=]|\sin\s*[\[(])", re.IGNORECASE)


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
    if not match or _SECOND_COMPARISON.search(re.sub(_QUOTED, "", match[3])):
        raise ValueError(
            f"cannot read {text!r}. Write one comparison, such as `rating >= 4`, "
            "`event in [cart, buy]` or `invoice not starts with C`; list several to require all."
        )
    column, operator, value = (part.strip() for part in match.groups())
    values = _listed(text, value) if operator.endswith("in") else [value]
    return Comparison(
        column=_unquote(column),
        operator="in" if operator in ("=", "==", "!=") else operator.removeprefix("not "),
        values=[_unquote(value) for value in values],
        negated=operator.startswith(("not", "!")),
    )


def quoted(text: str) -> str:
    """Return a name or a value as a condition must spell it.

    >>> quoted("add_to_cart"), quoted("Washington, DC")
    ('add_to_cart', '`Washington, DC`')
    """
    is_plain = re.fullmatch(r"[\w .:-]+", text) and not re.search(r"\s(and|or|starts)\s", text)
    return text if is_plain else f"`{text}`"


def _listed(text: str, value: str) -> list[str]:
    if value[0] + value[-1] not in ("[]", "()"):
        raise ValueError(f"cannot read {text!r}: its list is not closed.")
    values = re.findall(rf"\s*({_QUOTED}|[^,]*?)\s*,", f"{value[1:-1]},")
    return list(filter(None, values)) or [""]


def _unquote(text: str) -> str:
    return re.sub(r"""^(['"`])(.*)\1$""", r"\2", text.strip())


def _checked(text: str) -> str:
    parse_condition(text)
    return text


Condition = Annotated[str, AfterValidator(_checked)]
