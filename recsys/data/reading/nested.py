"""Fields within lists and objects, which every format hands over as JSON text in a cell."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from recsys.common.errors import DataError, suggest
from recsys.data.reading.cells import OpenFile, column_key
from recsys.data.reading.sql import Database, literal

SAMPLE_ROWS = 100_000
EACH = "[*]"
UNEVEN = "has lists of different lengths in the columns that are read for each element."
Route = tuple[str, ...]
"""The SQL of a cell, then the steps of a JSON path within it."""


@dataclass(frozen=True)
class Column:
    """A column of a file, or a field within one, whose name is then a dotted path."""

    name: str
    route: Route
    is_object: bool = False

    @property
    def lists(self) -> list[Route]:
        """The routes to the lists that it lies in, outermost first."""
        return [self.route[: end + 1] for end, step in enumerate(self.route) if step == EACH]


def columns_of(db: Database, file: OpenFile, wanted: Sequence[str] | None = None) -> list[Column]:
    """Return the file's columns and their fields, or at least those that may be `wanted`."""
    keys = [column_key(name) for name in wanted or []]
    opened = {
        cell: f"json_group_structure(CASE WHEN {cell}[1] IN ('[', '{{') AND json_valid({cell}) "
        f"THEN ({cell})::JSON END)"
        for name, cell in file.cells
        if wanted is None or any(key.startswith(column_key(name)) for key in keys)
    }
    sample = f"(FROM {file.relation} WHERE {file.is_data} LIMIT {SAMPLE_ROWS})"
    found = db.run(f"SELECT {', '.join(opened.values())} FROM {sample}")[0] if opened else []
    shapes = {cell: json.loads(shape or "null") for cell, shape in zip(opened, found, strict=True)}
    columns = [each for name, cell in file.cells for each in _walk(name, (cell,), shapes.get(cell))]
    # One part of a table may have only empty lists where the others have fields.
    return columns + [
        Column(path, (cell, EACH, *map(_step, path.removeprefix(f"{name}.").split("."))))
        for name, cell in file.cells
        for path in wanted or []
        if shapes.get(cell) == ["NULL"] and path.startswith(f"{name}.")
    ]


def find_column(file: OpenFile, columns: list[Column], name: str) -> Column:
    """Return the column of this name, whatever its case and spacing."""
    exact = [column for column in columns if column.name == name]
    alike = exact or [column for column in columns if column_key(column.name) == column_key(name)]
    if len(alike) > 1:
        raise DataError(f"{file.path} has {len(alike)} columns named '{name}'.")
    if not alike:
        names = dict.fromkeys([*(name for name, _ in file.cells), *(c.name for c in columns)])
        hint = suggest(name, [name[:40] for name in names][:60])
        raise DataError(
            f"{file.path} has no column '{name}'. {hint} "
            "If it has no header, declare it as `{path: ..., columns: [...]}`."
        )
    return alike[0]


def spread_lists(
    file: OpenFile, columns: list[Column], spread: list[Column]
) -> tuple[OpenFile, list[str]]:
    """Give each element of the lists of `spread` a row. Return that, and SQL for the `columns`.

    Lists that lie side by side are read in step. An empty list leaves one row of empty cells, so
    that its record is still accounted for.
    """
    relation, elements, uneven = file.relation, dict[Route, str](), []
    for depth in range(max((len(column.lists) for column in spread), default=0)):
        routes = dict.fromkeys(each.lists[depth] for each in spread if len(each.lists) > depth)
        lists = {route: _elements(_text(route[:-1], elements)) for route in routes}
        elements |= {route: f"element{len(elements) + n}" for n, route in enumerate(lists)}
        added = [f"unnest({sql}) AS {elements[route]}" for route, sql in lists.items()]
        if len(lists) > 1:
            lengths = ", ".join(f"len({sql})" for sql in lists.values())
            added.append(f"least({lengths}) < greatest({lengths}) AS uneven{depth}")
            uneven.append(f"uneven{depth}")
        relation = f"(SELECT *, {', '.join(added)} FROM {relation})"
    flaws = file.flaws | ({UNEVEN: " OR ".join(uneven)} if uneven else {})
    cells = [_text(column.route, elements) for column in columns]
    return replace(file, relation=relation, flaws=flaws), cells


def _walk(name: str, route: Route, shape: Any) -> Iterator[Column]:
    if isinstance(shape, list):
        yield from _walk(name, (*route, EACH), shape[0])
    elif not isinstance(shape, dict):
        yield Column(name, route)
    elif len(shape) == 1 and (key := next(iter(shape))).startswith("$"):
        # MongoDB wraps plain values, as in {"$oid": ...} and {"$date": ...}.
        yield from _walk(name, (*route, _step(key)), shape[key])
    else:
        yield Column(name, route, is_object=True)
        for key in filter(column_key, shape):
            yield from _walk(f"{name}.{key}", (*route, _step(key)), shape[key])


def _step(key: str) -> str:
    return '."' + re.sub(r'(["\\])', r"\\\1", key) + '"'


def _text(route: Route, elements: dict[Route, str]) -> str:
    """SQL for what lies at a route. A list that was not spread stays one JSON list."""
    start = max((len(each) for each in elements if route[: len(each)] == each), default=1)
    text, steps = elements.get(route[:start], route[0]), "".join(route[start:])
    if not (path := re.sub(r"(\[\*\])+$", "", steps)):
        return text
    if EACH in route[start:] and EACH in path:
        return f"nullif(TRY(to_json(json_extract({text}, {literal('$' + path)})))::VARCHAR, '[]')"
    return f"TRY(json_extract_string({text}, {literal('$' + path)}))"


def _elements(text: str) -> str:
    listed = f"coalesce(nullif(json_extract_string({text}, '$[*]'), []), [NULL])"
    return f"CASE WHEN prefix({text}, '[') AND json_valid({text}) THEN {listed} ELSE [{text}] END"
