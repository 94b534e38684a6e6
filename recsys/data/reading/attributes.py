"""Reading feature columns, and the item and user tables that hold them."""

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.errors import DataError
from recsys.common.labels import split_tags
from recsys.data.features import Features
from recsys.data.reading.declaration import DataConfig, Feature, Table
from recsys.data.reading.sql import Database, literal
from recsys.data.reading.tables import Spellings, TextTable, load_tables
from recsys.data.reading.values import Values, label_sql
from recsys.data.transforms import Field

logger = logging.getLogger(__name__)
TOTALS = ("total", "totals", "grand total", "合计", "总计")
"""A last row with such an id is a spreadsheet's sum, unless the log has that id."""


@dataclass
class Attributes:
    """An item or user table."""

    ids: list[str] = field(default_factory=list)
    features: dict[str, list[Any]] = field(default_factory=dict)
    titles: list[str | None] = field(default_factory=list)
    listed: list[int | None] = field(default_factory=list)
    report: dict[str, int] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)


def feature_columns(specs: Mapping[str, Feature]) -> list[str]:
    """Return the names of the columns that these features read."""
    return [name for key, spec in specs.items() for name in spec.flags or [spec.column or key]]


def feature_sql(values: Values, name: str, spec: Feature) -> str:
    """Return the SQL that reads one feature."""
    column = spec.column or name
    if spec.flags:
        flags = [f"if({values.number(flag)} > 0, {literal(flag)}, NULL)" for flag in spec.flags]
        return f"to_json(list_filter([{', '.join(flags)}], lambda tag: tag IS NOT NULL))::VARCHAR"
    cell = values.table.cell(column)
    match spec.kind:
        case "number":
            return values.number(column)
        case "date":
            return values.seconds(column)
        case "vector":
            numbers = rf"regexp_extract_all({cell}, '[^\s,;|\[\]()]+')"
            vector = f"nullif(TRY({numbers}::FLOAT[]), [])"
            is_bad = f"len({numbers}) > 0 AND isfinite(list_sum({vector})) IS NOT TRUE"
            values.refuse(column, is_bad, "is not a list of numbers.")
            width = values.table.db.value(f"SELECT mode(len({vector})) FROM {values.table.name}")
            values.refuse(
                column, f"len({vector}) != {width or 0}", f"does not have {width} numbers."
            )
            return vector
        case "text":
            return cell
        case "category":
            return values.label(column)
        case _:
            is_object = rf"""regexp_matches({cell}, '^\{{\s*u?["''][^"'']*["'']\s*:')"""
            problem = f"is an object, and no list of tags. Name a field, as in `{column}.name`."
            values.refuse(column, is_object, problem)
            return label_sql(cell)


def finish_feature(spec: Feature, cells: list[Any]) -> list[Any]:
    """The values that `Field` takes, from those that `feature_sql` gave."""
    if spec.kind == "tags":
        return [None if cell is None else split_tags(cell, spec.separator) for cell in cells]
    return cells


def read_attributes(
    db: Database,
    config: DataConfig,
    root: Path,
    table: Table | None,
    key: str,
    specs: Mapping[str, Feature],
    title: str | None = None,
    listed: str | None = None,
    spellings: Spellings | None = None,
    is_known: Callable[[str], bool] = lambda _: False,
) -> Attributes:
    """Read an item or user table, with one row for each value of the column `key`.

    `spellings` are those of an earlier reading of such a table. `is_known` tells whether an id is
    in use, so that an item named "Total" is not taken for a spreadsheet's sum.
    """
    if table is None:
        return Attributes()
    key = table.id_column or key
    columns = [key, *feature_columns(specs), *filter(None, [title, listed])]
    text = load_tables(db, "attributes", [table], root, columns, ids=[key])
    totals = _drop_total_row(text, key, is_known)
    values = Values(text, config, f"{text.cell(key)} IS NOT NULL", deepcopy(spellings or {}))
    id_sql = values.id(key)
    selected = [feature_sql(values, name, spec) for name, spec in specs.items()]
    selected += [text.cell(title) if title else "NULL", values.time(listed) if listed else "NULL"]
    named = ", ".join(f"{sql} AS f{place}" for place, sql in enumerate(selected))
    db.run(
        f"CREATE OR REPLACE TABLE entities AS SELECT min(rowid) AS first_row, {id_sql} AS id, "
        f"{named} FROM attributes WHERE {values.used} GROUP BY ALL ORDER BY first_row"
    )
    clashes = (
        "SELECT first_row FROM entities "
        "QUALIFY row_number() OVER (PARTITION BY id ORDER BY first_row) > 1"
    )
    text.refuse(key, f"rowid IN ({clashes})", "is a duplicate id, with other values than before.")
    ids = db.column("SELECT id FROM entities")
    *cells, titles, dates = (db.column(f"SELECT f{n} FROM entities") for n in range(len(selected)))
    [(rows, with_id)] = db.run(f"SELECT count(*), count({text.cell(key)}) FROM attributes")
    if with_id > len(ids):
        logger.warning("%s: %d duplicate rows were read once.", table.path, with_id - len(ids))
    report = {"rows_read": rows, "missing id": rows - with_id, "duplicate": with_id - len(ids)}
    report |= {"rows_read": rows + totals, "total row": totals} if totals else {}
    pairs = zip(specs.items(), cells, strict=True)
    features = {name: finish_feature(spec, column) for (name, spec), column in pairs}
    return Attributes(ids, features, titles, dates, report, values.spellings)


def _drop_total_row(text: TextTable, key: str, is_known: Callable[[str], bool]) -> int:
    last = f"SELECT rowid, file, record, {text.cell(key)} FROM {text.name} ORDER BY rowid DESC"
    for row, file, record, id_ in text.db.run(f"{last} LIMIT 1"):
        if id_ and id_.lower() in TOTALS and not is_known(id_):
            place = text.files[file].place(record)
            logger.warning("%s: %r is left out as a sum, since no event has that id.", place, id_)
            return text.db.value(f"DELETE FROM {text.name} WHERE rowid = {row}")
    return 0


def align(column: list[Any], rows: np.ndarray) -> list[Any]:
    """The values at `rows`, and None at -1."""
    return [column[row] if row >= 0 else None for row in rows.tolist()]


def fit_features(
    specs: Mapping[str, Feature], columns: dict[str, list[Any]], trained: np.ndarray, min_count: int
) -> Features:
    """Fit on the rows that the [n] mask `trained` picks, and encode all n."""
    fields = []
    for name, spec in specs.items():
        kind = "vector" if spec.encoder else spec.kind
        seen = align(columns[name], np.flatnonzero(trained))
        fields.append(Field.fit(name, kind, seen, spec.min_count or min_count))
        fields[-1].separator, fields[-1].encoder = spec.separator, spec.encoder
        if all(value is None for value in seen):
            raise DataError(f"The feature '{name}' has no value for anything in the training data.")
    return Features.encode(fields, columns, len(trained))
