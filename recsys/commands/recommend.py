"""`recsys recommend`."""

import logging
import re
from pathlib import Path
from typing import Any

from recsys.common.errors import QueryError
from recsys.common.labels import clean_label
from recsys.retrieval import batch
from recsys.retrieval.output import write_rows
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.scorers import TOGETHER

logger = logging.getLogger(__name__)
OPERATORS = {">=": "min", "<=": "max", "!=": "not", "=": "in", ">": "above", "<": "below"}


def recommend(
    user: str | None,
    everyone: bool,
    histories: str | None,
    similar_to: str | None,
    together: list[str] | None,
    baskets: str | None,
    output: Path | None,
    release: Path,
    **flags: Any,
) -> None:
    retriever, options = Retriever.load(release), _options(**flags)
    if everyone:
        write_rows(batch.answer_all(retriever, **options), output)
    elif histories is not None:
        write_rows(batch.answer_histories(retriever, histories, **options), output)
    elif baskets is not None:
        write_rows(
            batch.answer_histories(retriever, baskets, TOGETHER, **options), output, "basket_id"
        )
    else:
        if similar_to is not None:
            name, key, answer = "similar_to", similar_to, retriever.similar(similar_to, **options)
        elif together:
            name = "together"
            key = "|".join(together)
            answer = retriever.together(together, **options)
        else:
            name = "user_id"
            key = clean_label(user or "")
            answer = retriever.recommend(user, **options)
        write_rows(batch.reported([([key], [answer])]), output, name)
        if "cursor" in options:
            logger.info(
                f"Next page: --cursor {answer.cursor}" if answer.cursor else "No more pages."
            )


def _options(
    where: list[str],
    max_per: list[str],
    boost: list[list[str]],
    context: list[str],
    profile: list[str],
    **others: Any,
) -> dict[str, Any]:
    """The fields of a request, from those flags that were given."""
    caps = {name: most[-1] for name, most in _by_name(max_per).items()}
    options: dict[str, Any] = {
        "where": _conditions(where),
        "max_per": {name: int(n) if n.isdecimal() else n or None for name, n in caps.items()},
        "boost": [{"by": by, "where": _conditions(rest)} for by, *rest in boost],
        "context": {name: "|".join(values) for name, values in _by_name(context).items()},
        "profile": {name: "|".join(values) for name, values in _by_name(profile).items()},
    }
    if any(not each["where"] for each in options["boost"]):
        raise QueryError("Write a factor and then conditions, as in --boost 2 brand=acme.")
    return {
        name: value for name, value in (options | others).items() if value not in (None, [], {})
    }


def _conditions(texts: list[str]) -> dict[str, dict[str, Any]]:
    """Return the `where` of a request. The value `*` lifts a default.

    >>> _conditions(["price>=5", "brand != acme", "size=S", "size=M", "stock=*"])
    {'price': {'min': '5'}, 'brand': {'not': ['acme']}, 'size': {'in': ['S', 'M']}, 'stock': {}}
    """
    where: dict[str, dict[str, Any]] = {}
    for text in texts:
        if not (parts := re.fullmatch(f"(.+?)\\s*({'|'.join(OPERATORS)})\\s*(.*)", text, re.S)):
            raise QueryError(f"Write a condition such as brand=acme or 'price<=20', not {text!r}.")
        condition, key = where.setdefault(parts[1], {}), OPERATORS[parts[2]]
        if parts[3] != "*":
            is_list = key in ("in", "not")
            condition[key] = [*condition.get(key, []), parts[3]] if is_list else parts[3]
    return where


def _by_name(pairs: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise QueryError(f"Write NAME=VALUE, not {pair!r}.")
        values.setdefault(name, []).append(value)
    return values
