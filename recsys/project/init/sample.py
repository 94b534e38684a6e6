"""The first rows of a table, and the questions that are asked of their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recsys.data.reading.declaration import Table
from recsys.data.reading.sql import Database, literal
from recsys.data.reading.tables import TextTable, load_tables
from recsys.data.reading.values import label_sql

SAMPLE_ROWS = 200_000
PLACEHOLDERS = (
    *("null", "(null)", "<null>", "na", "<na>", "n/a", "#n/a", "nan", "none", "(none)", "nil"),
    *("\\n", "(not set)", "not set", "undefined", "unknown", "(unknown)", "missing", "[deleted]"),
    *("anonymous", "anon", "guest", "-", "--", "?", "-1", "0", "(blank)", "(other)"),
    "00000000-0000-0000-0000-000000000000",
)


@dataclass
class Sample:
    """A table's first rows, as text."""

    text: TextTable
    rows: int
    is_whole: bool

    @classmethod
    def load(
        cls,
        db: Database,
        name: str,
        table: Table,
        columns: Sequence[str],
        ids: Sequence[str] = (),
        in_step: Sequence[str] = (),
        limit: int = SAMPLE_ROWS,
    ) -> Sample:
        """Load the columns into the SQL table `name`, as `load_tables` does."""
        text = load_tables(db, name, [table], Path(), columns, limit, ids, in_step)
        rows = db.value(f"SELECT count(*) FROM {name}")
        return cls(text, rows, is_whole=rows < limit)

    def cell(self, column: str) -> str:
        """Return the SQL name of a column."""
        return self.text.cell(column)

    def value(self, aggregate: str) -> Any:
        """Return a SQL aggregate over the rows."""
        return self.text.db.value(f"SELECT {aggregate} FROM {self.text.name}")

    def cells(self, column: str, limit: int = SAMPLE_ROWS) -> list[str]:
        """Return a column's first cells that are not empty."""
        filled = f"FROM {self.text.name} WHERE {self.cell(column)} IS NOT NULL LIMIT {limit}"
        return self.text.db.column(f"SELECT {self.cell(column)} {filled}")

    def counts(self, column: str) -> dict[str, int]:
        """Return how many rows hold each value, the most frequent first."""
        return dict(
            self.text.db.run(
                f"SELECT {label_sql(self.cell(column))} AS value, count(*) FROM {self.text.name} "
                "WHERE value IS NOT NULL GROUP BY ALL ORDER BY 2 DESC, 1"
            )
        )

    def placeholders(self, column: str) -> dict[str, int]:
        """Return the values that are spelt like an absence and hold far more rows than an id."""
        counts = self.counts(column)
        real = [n for value, n in counts.items() if value.lower() not in PLACEHOLDERS] or [0]
        # These two are often real ids, so they must far outdo even the most frequent one.
        bars = {"na": 2 * real[0], "0": 5 * real[0]}
        return {
            value: count
            for value, count in counts.items()
            if value.lower() in PLACEHOLDERS
            and count > bars.get(value.lower(), 3 * real[len(real) // 10])
            and count >= 5
        }

    def filled(self, column: str) -> float:
        """Return the share of rows that hold a real value."""
        present = self.value(f"count({self.cell(column)})")
        return (present - sum(self.placeholders(column).values())) / max(self.rows, 1)

    def is_fixed_by(self, column: str, owner: str, other: str) -> bool:
        """Tell whether `column` has one value for each `owner` that meets several of `other`."""
        cell, owners = self.cell(column), self.cell(owner)
        return bool(
            self.text.db.value(
                "SELECT count(*) >= 5 AND avg(is_fixed::INT) >= 0.99 FROM "
                f"(SELECT min({cell}) = max({cell}) AS is_fixed FROM {self.text.name} "
                f"WHERE {owners} IS NOT NULL AND {cell} IS NOT NULL GROUP BY {owners} "
                f"HAVING min({self.cell(other)}) < max({self.cell(other)}))"
            )
        )

    def share(self, column: str, pattern: str) -> float:
        """Return the share of a column's first cells that match a regular expression in full."""
        cell = self.cell(column)
        matches = f"regexp_full_match({cell}, {literal(pattern)})::INT"
        is_real = f"lower({cell}) NOT IN ({', '.join(map(literal, PLACEHOLDERS))})"
        first = f"(SELECT {cell} FROM {self.text.name} WHERE {is_real} LIMIT 10000)"
        return self.text.db.value(f"SELECT avg({matches}) FROM {first}") or 0.0

    def joined(self, column: str, other: Sample, key: str) -> float:
        """Return the share of a column's different values that `other` has as a `key`."""
        keys = f"SELECT {label_sql(other.cell(key))} FROM {other.text.name}"
        own = f"SELECT DISTINCT {label_sql(self.cell(column))} AS id FROM {self.text.name}"
        query = f"SELECT avg(((id IN ({keys})) IS TRUE)::INT) FROM ({own}) WHERE id IS NOT NULL"
        return self.text.db.value(query) or 0.0
