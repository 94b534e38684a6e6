"""A declared table, loaded as text, that can say where any of its cells came from."""

import csv
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import duckdb
from python_calamine import CalamineError

from recsys.common.errors import DataError
from recsys.data.reading.cells import OpenFile, TableFile, column_key
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.delimited import explained
from recsys.data.reading.files import files_of
from recsys.data.reading.formats import open_file
from recsys.data.reading.nested import SAMPLE_ROWS, Column, columns_of, find_column, spread_lists
from recsys.data.reading.sql import Database

PADDING = "' \t\r\n\u3000\ufeff'"
_READ_ERRORS = (
    duckdb.Error,
    csv.Error,
    zlib.error,
    CalamineError,
    BadZipFile,
    OSError,
    EOFError,
    NotImplementedError,
)
Spellings = dict[str, dict[str, Any]]
"""For each column, whichever of `decimal_mark`, `day_first` and `time_unit` its cells settled."""


@dataclass
class TextTable:
    """The SQL table `name`, in file order. Empty cells are NULL, and blank rows are left out."""

    db: Database
    name: str
    columns: list[str]
    files: list[OpenFile]
    file_tables: list[int]
    """For each file, which of the loaded tables it is a part of."""

    def cell(self, column: str) -> str:
        """The SQL name of a column."""
        return f"v{self.columns.index(column)}"

    def refuse(self, column: str, is_bad: str, problem: str) -> None:
        """Raise for the first cell of `column` at which the SQL `is_bad` holds."""
        query = f"SELECT file, record, {self.cell(column)} FROM {self.name} WHERE {is_bad}"
        for file, record, value in self.db.run(f"{query} LIMIT 1"):
            place = self.files[file].place(record)
            raise DataError(f"{place}, column '{column}': {(value or '')[:80]!r} {problem}")


@dataclass
class UsedRows:
    """The rows of a table that meet the SQL `used`. Only these can be refused."""

    table: TextTable
    config: DataConfig
    used: str = "true"
    spellings: Spellings = field(default_factory=dict)
    """Those of an earlier reading, which decide what these cells leave open. Updated in place."""

    def known(self, column: str, aspect: str) -> Any:
        """Return what has been settled for a column, or None."""
        return self.spellings.get(column, {}).get(aspect)

    def settle(self, column: str, aspect: str, value: Any) -> Any:
        """Record how a column is spelt, and return `value`."""
        self.spellings.setdefault(column, {})[aspect] = value
        return value

    def refuse(self, column: str, is_bad: str, problem: str) -> None:
        self.table.refuse(column, f"({self.used}) AND ({is_bad})", problem)

    def any(self, condition: str) -> bool:
        query = f"SELECT 1 FROM {self.table.name} WHERE ({self.used}) AND ({condition}) LIMIT 1"
        return bool(self.table.db.run(query))


def load_tables(
    db: Database,
    name: str,
    tables: Sequence[Table],
    root: Path,
    columns: Iterable[str],
    limit: int | None = None,
    ids: Sequence[str] = (),
    in_step: Sequence[str] = (),
) -> TextTable:
    """Load the named columns of all the tables' files, end to end, or about `limit` first rows.

    If one of the `ids` lies in a list, each element gets a row, and the lists of the columns
    `in_step` are read beside it. The last of the `ids` is a row's own, and is never filled down.
    """
    groups = [table.fill_within for table in tables if table.fill_within]
    loaded = TextTable(db, name, list(dict.fromkeys([*columns, *groups])), [], [])
    text = ", ".join(f"{loaded.cell(column)} VARCHAR" for column in loaded.columns)
    db.run(f"CREATE OR REPLACE TABLE {name} (file INTEGER, record BIGINT, flaw TINYINT, {text})")
    rows = 0
    for index, table in enumerate(tables):
        for file in _open_files(db, table, root, loaded.columns, limit):
            with reading(file.path):
                rows += _append(loaded, file, ids, in_step, limit and limit - rows)
            loaded.file_tables.append(index)
            if limit and rows >= limit:
                break
    flawed = f"SELECT file, record, flaw FROM {name} WHERE flaw IS NOT NULL LIMIT 1"
    for number, record, flaw in db.run(flawed):
        file = loaded.files[number]
        raise DataError(f"{file.place(record)} {list(file.flaws)[flaw]}")
    for index, table in enumerate(tables):
        if table.fill_within:
            _fill_down(loaded, index, table.fill_within, own=ids[-1:])
    return loaded


def table_columns(db: Database, table: Table, root: Path, likely: Iterable[str]) -> list[Column]:
    """Return the first file's columns. `likely` names help to tell the header from a title."""
    file = next(_open_files(db, table, root, likely, SAMPLE_ROWS))
    with reading(file.path):
        return columns_of(db, file)


def column_names(db: Database, table: Table, root: Path, likely: Iterable[str]) -> list[str]:
    """Return the names of the first file's own columns, without reading its rows."""
    return [name for name, _ in next(_open_files(db, table, root, likely, 1000)).cells]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into a `DataError` that names it."""
    try:
        yield
    except _READ_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise DataError(explained(path, str(error)) or f"Cannot read {path}: {cause}") from None


def _open_files(
    db: Database, table: Table, root: Path, names: Iterable[str], limit: int | None
) -> Iterator[OpenFile]:
    """Empty parts, which Spark writes, are passed over."""
    # A header may hold only the start of a dotted path.
    expected = {column_key(part) for name in names for part in (name, name.partition(".")[0])}
    paths, is_empty = files_of(table, root), True
    for path in paths:
        with reading(path):
            file = open_file(TableFile(db, table, path, expected, limit))
        if file.cells:
            is_empty = False
            yield file
    if is_empty:
        raise DataError(f"{paths[0]} is empty.")


def _append(
    loaded: TextTable, file: OpenFile, ids: Sequence[str], in_step: Sequence[str], limit: int | None
) -> int:
    found = columns_of(loaded.db, file, loaded.columns)
    columns = {name: find_column(file, found, name) for name in loaded.columns}
    spread = [*ids, *in_step] if any(columns[name].lists for name in ids) else []
    file, cells = spread_lists(file, [*columns.values()], [columns[name] for name in spread])
    flaws = " ".join(f"WHEN {sql} THEN {code}" for code, sql in enumerate(file.flaws.values()))
    flaw = f"CASE {flaws} END" if flaws else "NULL"
    any_cell = " OR ".join(f"{_cleaned(cell)} IS NOT NULL" for _, cell in file.cells)
    is_row = any_cell if file.has_blank_rows else "true"
    texts = ", ".join(f"{cell} AS text{n}" for n, cell in enumerate(cells))
    loaded.files.append(file)
    return loaded.db.value(
        f"INSERT INTO {loaded.name} SELECT {len(loaded.files) - 1}, record, flaw, "
        f"{', '.join(_cleaned(f'text{n}') for n in range(len(cells)))} "
        f"FROM (SELECT record, {flaw} AS flaw, {texts} FROM {file.relation} "
        f"WHERE {file.is_data} AND ({is_row}) LIMIT {limit or 'ALL'})"
    )


def _fill_down(loaded: TextTable, table: int, within: str, own: Sequence[str]) -> None:
    group = loaded.cell(within)
    files = [file for file, of in enumerate(loaded.file_tables) if of == table]
    filled = ", ".join(
        f"if({group} IS NOT NULL AND file BETWEEN {files[0]} AND {files[-1]}, "
        f"last_value({cell} IGNORE NULLS) OVER groups, {cell}) AS {cell}"
        for cell in (loaded.cell(column) for column in loaded.columns if column not in own)
    )
    loaded.db.run(
        f"CREATE OR REPLACE TABLE {loaded.name} AS SELECT * REPLACE ({filled}) FROM {loaded.name} "
        f"WINDOW groups AS (PARTITION BY {group}, file < {files[0]} ORDER BY rowid) ORDER BY rowid"
    )


def _cleaned(cell: str) -> str:
    """Also undoes differences that no one can see: hard spaces, and how an accent is encoded."""
    # This is slow, and few cells need it.
    needed = f"least(unicode({cell}), unicode({cell}[-1])) < 33 OR strlen({cell}) > length({cell})"
    clean = f"trim(replace(nfc_normalize({cell}), chr(160), ' '), {PADDING} || chr(0))"
    return f"CASE WHEN {needed} THEN nullif({clean}, '') ELSE {cell} END"
