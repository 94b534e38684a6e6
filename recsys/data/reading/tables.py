"""A declared table, loaded as text, that can say where any of its cells came from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from recsys.common.errors import DataError, suggest
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.files import files_of
from recsys.data.reading.formats import OpenFile, column_key, open_file
from recsys.data.reading.sql import Database

PADDING = "' \t\r\n\u3000\ufeff'"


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
            place = _place(self.files[file], record)
            raise DataError(f"{place}, column '{column}': {(value or '')[:80]!r} {problem}")


@dataclass
class UsedRows:
    """The rows of a table that meet the SQL `used`. Only these can be refused."""

    table: TextTable
    config: DataConfig
    used: str = "true"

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
) -> TextTable:
    """Load the named columns of all the tables' files, end to end."""
    loaded = TextTable(db, name, list(dict.fromkeys(columns)), [], [])
    text = ", ".join(f"{loaded.cell(column)} VARCHAR" for column in loaded.columns)
    db.run(f"CREATE OR REPLACE TABLE {name} (file INTEGER, record BIGINT, overflow BOOL, {text})")
    expected = {column_key(column) for column in loaded.columns}
    for index, table in enumerate(tables):
        for path in files_of(table, root):
            with reading(path):
                file = open_file(db, table, path, expected)
                _append(loaded, file, limit)
            loaded.file_tables.append(index)
    for file, record in db.run(f"SELECT file, record FROM {name} WHERE overflow LIMIT 1"):
        raise DataError(
            f"{_place(loaded.files[file], record)} has more cells than there are columns. "
            "A value that holds the delimiter must be in quotes."
        )
    return loaded


def column_names(db: Database, table: Table, root: Path, likely: Iterable[str]) -> list[str]:
    """Those of the table's first file. `likely` names help to tell the header from a title."""
    path = files_of(table, root)[0]
    with reading(path):
        file = open_file(db, table, path, {column_key(name) for name in likely})
    return [name for name, _ in file.cells]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into a `DataError` that names it."""
    try:
        yield
    except (duckdb.Error, UnicodeError, OSError, EOFError) as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _append(loaded: TextTable, file: OpenFile, limit: int | None) -> None:
    cells = [_cleaned(_find(file, column)) for column in loaded.columns]
    any_cell = " OR ".join(f"{_cleaned(cell)} IS NOT NULL" for _, cell in file.cells)
    loaded.db.run(
        f"INSERT INTO {loaded.name} SELECT {len(loaded.files)}, record, "
        f"{file.overflow} IS NOT NULL, {', '.join(cells)} FROM {file.relation} "
        f"WHERE {file.is_data} AND ({any_cell}) LIMIT {limit or 'ALL'}"
    )
    loaded.files.append(file)


def _find(file: OpenFile, column: str) -> str:
    exact = [cell for name, cell in file.cells if name == column]
    alike = exact or [cell for name, cell in file.cells if column_key(name) == column_key(column)]
    if len(alike) > 1:
        raise DataError(f"{file.path} has {len(alike)} columns named '{column}'.")
    if not alike:
        hint = suggest(column, [name[:40] for name, _ in file.cells[:60]])
        raise DataError(
            f"{file.path} has no column '{column}'. {hint} "
            "If it has no header, declare it as `{path: ..., columns: [...]}`."
        )
    return alike[0]


def _cleaned(cell: str) -> str:
    """Also undoes differences that no one can see: hard spaces, and how an accent is encoded."""
    # This is slow, and few cells need it.
    needed = f"least(unicode({cell}), unicode({cell}[-1])) < 33 OR strlen({cell}) > length({cell})"
    clean = f"trim(replace(nfc_normalize({cell}), chr(160), ' '), {PADDING} || chr(0))"
    return f"CASE WHEN {needed} THEN nullif({clean}, '') ELSE {cell} END"


def _place(file: OpenFile, record: int) -> str:
    return f"{file.path}, row {file.row_of(record)}"
