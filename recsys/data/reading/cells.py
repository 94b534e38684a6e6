"""An opened file as SQL for its cells, and how a column is looked up by name."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from recsys.data.reading.declaration import Table
from recsys.data.reading.sql import Database


def column_key(name: str) -> str:
    """Return what is compared when columns are looked up: `User ID` and `user_id` agree."""
    return re.sub(r"[\W_]+", "", re.sub(r":(token|float)(_seq)?$", "", name.strip())).casefold()


@dataclass
class TableFile:
    """One file of a declared table, and what is wanted from it."""

    db: Database
    table: Table
    path: Path
    expected: Collection[str]
    """Keys of the wanted columns' names, by which a header is told from a title."""
    limit: int | None = None
    """If only the first rows are wanted, how many."""


@dataclass
class OpenFile:
    """One file of a table, as SQL that yields its cells as text."""

    path: Path
    relation: str
    """SQL with a column `record`, which counts from 1."""
    cells: list[tuple[str, str]]
    """Each column's name, and the SQL for its text. An empty file has none."""
    is_data: str = "true"
    flaws: dict[str, str] = field(default_factory=dict)
    """What may be wrong with a row, and the SQL that holds where it is."""
    delimiter: str = ""
    """Empty unless the file is delimited text."""
    has_blank_rows: bool = False
    """Whether a row of empty cells is only layout."""
    row_of: Callable[[int], int] = int
    """From a record to the row that an editor shows."""

    def place(self, record: int) -> str:
        """Return the file and row of a record, for a message."""
        return f"{self.path}, row {self.row_of(record)}"


def numbered(scan: str) -> str:
    """Return SQL that adds the column `record` to a relation."""
    return f"(SELECT row_number() OVER () AS record, * FROM {scan})"
