"""A declared table, loaded as text, that can say where any of its cells came from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from recsys.data.declaration import Table
from recsys.data.files import files_of
from recsys.data.formats import Source, column_key, open_source
from recsys.data.sql import Database
from recsys.errors import DataError, suggest

PADDING = "' \t\r\n\u3000\ufeff'"


@dataclass
class TextTable:
    """The SQL table `name`, in file order. Empty cells are NULL, and blank rows are left out."""

    db: Database
    name: str
    columns: list[str]
    sources: list[Source]
    source_tables: list[int]
    """For each source, which of the loaded tables it is a part of."""

    def cell(self, column: str) -> str:
        """The SQL name of a column."""
        return f"v{self.columns.index(column)}"

    def refuse(self, column: str, is_bad: str, problem: str) -> None:
        """Raise for the first cell of `column` at which the SQL `is_bad` holds."""
        query = f"SELECT source, record, {self.cell(column)} FROM {self.name} WHERE {is_bad}"
        for source, record, value in self.db.run(f"{query} LIMIT 1"):
            place = _place(self.sources[source], record)
            raise DataError(f"{place}, column '{column}': {(value or '')[:80]!r} {problem}")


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
    db.run(f"CREATE OR REPLACE TABLE {name} (source INTEGER, record BIGINT, overflow BOOL, {text})")
    expected = {column_key(column) for column in loaded.columns}
    for index, table in enumerate(tables):
        for path in files_of(table, root):
            with reading(path):
                source = open_source(db, table, path, expected)
                _append(loaded, source, limit)
            loaded.source_tables.append(index)
    for source, record in db.run(f"SELECT source, record FROM {name} WHERE overflow LIMIT 1"):
        raise DataError(
            f"{_place(loaded.sources[source], record)} has more cells than there are columns. "
            "A value that holds the delimiter must be in quotes."
        )
    return loaded


def column_names(db: Database, table: Table, root: Path, likely: Iterable[str]) -> list[str]:
    """Those of the table's first file. `likely` names help to tell the header from a title."""
    path = files_of(table, root)[0]
    with reading(path):
        source = open_source(db, table, path, {column_key(name) for name in likely})
    return [name for name, _ in source.cells]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, UnicodeError, OSError, EOFError) as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _append(loaded: TextTable, source: Source, limit: int | None) -> None:
    cells = [_cleaned(_find(source, column)) for column in loaded.columns]
    any_cell = " OR ".join(f"{_cleaned(cell)} IS NOT NULL" for _, cell in source.cells)
    loaded.db.run(
        f"INSERT INTO {loaded.name} SELECT {len(loaded.sources)}, record, "
        f"{source.overflow} IS NOT NULL, {', '.join(cells)} FROM {source.relation} "
        f"WHERE {source.is_data} AND ({any_cell}) LIMIT {limit or 'ALL'}"
    )
    loaded.sources.append(source)


def _find(source: Source, column: str) -> str:
    exact = [cell for name, cell in source.cells if name == column]
    alike = exact or [cell for name, cell in source.cells if column_key(name) == column_key(column)]
    if len(alike) > 1:
        raise DataError(f"{source.path} has {len(alike)} columns named '{column}'.")
    if not alike:
        hint = suggest(column, [name[:40] for name, _ in source.cells[:60]])
        raise DataError(
            f"{source.path} has no column '{column}'. {hint} "
            "If it has no header, declare it as `{path: ..., columns: [...]}`."
        )
    return alike[0]


def _cleaned(cell: str) -> str:
    """Also undoes differences that no one can see: hard spaces, and how an accent is encoded."""
    # This is slow, and few cells need it.
    needed = f"least(unicode({cell}), unicode({cell}[-1])) < 33 OR strlen({cell}) > length({cell})"
    clean = f"trim(replace(nfc_normalize({cell}), chr(160), ' '), {PADDING} || chr(0))"
    return f"CASE WHEN {needed} THEN nullif({clean}, '') ELSE {cell} END"


def _place(source: Source, record: int) -> str:
    return f"{source.path}, row {source.row_of(record)}"
