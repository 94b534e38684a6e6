"""A scratch DuckDB database that spills to disk, and quoting for what goes into it."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import duckdb
import numpy as np

from recsys.common.errors import ConfigError

MEMORY_LIMIT = "1500MB"


def literal(text: str) -> str:
    """Quote text as a SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quote text as a SQL name."""
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """Quote a path so that DuckDB takes no character of it as a wildcard."""
    return literal(glob.escape(str(path.absolute())))


@dataclass
class Database:
    """A DuckDB connection, and a folder for converted copies of files."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path

    def scratch_file(self) -> Path:
        """Return a new path in the scratch folder."""
        return self.scratch / f"{uuid4().hex}.txt"

    def run(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        """The first cell of the result, or None if it has no row."""
        rows = self.run(query)
        return rows[0][0] if rows else None

    def column(self, query: str) -> list[Any]:
        return list(self.connection.sql(query).to_arrow_table().column(0).to_pylist())

    def arrays(self, query: str, rows: int) -> dict[str, np.ndarray]:
        """A result of known length, streamed so that it is in memory only once."""
        reader = self.connection.sql(query).to_arrow_reader(2**18)
        empty = reader.schema.empty_table()
        arrays = {name: np.empty(rows, empty[name].to_numpy().dtype) for name in empty.column_names}
        start = 0
        for batch in reader:
            for name, array in arrays.items():
                array[start : start + len(batch)] = batch[name].to_numpy(zero_copy_only=False)
            start += len(batch)
        return arrays


@contextmanager
def scratch_database(time_zone: str = "UTC") -> Iterator[Database]:
    """Open a database that is deleted at the end of the block."""
    options: dict[str, Any] = {
        "memory_limit": MEMORY_LIMIT,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    with (
        TemporaryDirectory(prefix="recsys-") as folder,
        duckdb.connect(config=options | {"temp_directory": f"{folder}/spill"}) as connection,
    ):
        # In Jupyter with no ipywidgets the bar is off, and even setting it to false is an error.
        if connection.sql("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
            connection.execute("SET enable_progress_bar = false")
        try:
            connection.execute(f"SET TimeZone = {literal(time_zone)}")
        except duckdb.Error:
            raise ConfigError(
                f"data.time_zone: {time_zone!r} is no time zone such as Europe/Paris."
            ) from None
        yield Database(connection, Path(folder))
