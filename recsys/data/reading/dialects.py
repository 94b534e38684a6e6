"""How a text file divides and quotes its cells."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import clevercsv
from clevercsv.dialect import SimpleDialect

from recsys.data.reading.declaration import Quoting, Table
from recsys.data.reading.sql import file_literal, literal

ABSENT = "\x1e"
"""The only text that is read as NULL, so that an empty cell differs from one past a row's end."""
csv.field_size_limit(2**24)


@dataclass(frozen=True)
class Dialect:
    """A delimiter, and the way in which a quote is written within a quoted cell."""

    delimiter: str
    quoting: Quoting

    def scan(self, text: Path, width: int) -> str:
        """Return SQL that reads a UTF-8 file strictly, into the columns `c0`, `c1` and so on."""
        quote, escape = {"doubled": '""', "backslash": '"\\', "none": ("", "")}[self.quoting]
        columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
        return (
            f"read_csv({file_literal(text)}, delim = {literal(self.delimiter)}, "
            f"quote = '{quote}', escape = '{escape}', columns = {{{columns}}}, header = false, "
            f"auto_detect = false, strict_mode = true, null_padding = true, nullstr = '{ABSENT}', "
            "new_line = '\\n', parallel = false, hive_partitioning = false)"
        )

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Split lines in Python, which, unlike `scan`, needs no width and yields empty rows."""
        one_character = self.delimiter if len(self.delimiter) == 1 else "\x1f"
        return csv.reader(
            (line.replace(self.delimiter, one_character) for line in lines),
            delimiter=one_character,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quoting == "backslash" else None,
            skipinitialspace=True,
        )


def dialect_of(table: Table, text: Path) -> Dialect:
    """Return the declared dialect, with what it leaves open as CleverCSV finds it."""
    with text.open(encoding="utf-8") as file:
        first = [*islice(filter(str.strip, file), 50)] or [""]
        quoted = [*islice((line for line in islice(file, 10**6) if '"' in line), 200)]
    sample = "".join(first + quoted)[: 2**16].replace("\0", "")
    # Times hold colons and titles hold spaces, so those two are offered only by the first line.
    offered = [*",;\t|", *":" * ("::" in first[0]), *" " * set(",;\t|").isdisjoint(first[0])]
    delimiters = [table.delimiter[0]] if table.delimiter else offered
    found = _sniff(sample, tuple(delimiters))
    if not (found and found.delimiter):
        # One column, or quotes so broken that the strict reading will name their row.
        found = SimpleDialect(max(delimiters, key=first[0].count), '"', "")
    delimiter = table.delimiter or str(found.delimiter).replace(":", "::")
    quoting: Quoting = "backslash" if found.escapechar == "\\" and '\\"' in sample else "doubled"
    # Whatever writes commas or semicolons also quotes, so a stray quote there is damage.
    if '"' in sample and not found.quotechar and delimiter not in ",;":
        quoting = "none"
    return Dialect(delimiter, table.quoting or quoting)


@lru_cache(maxsize=8)
def _sniff(sample: str, delimiters: tuple[str, ...]) -> SimpleDialect | None:
    """It is slow, and `recsys init` opens a file several times."""
    return clevercsv.Sniffer().sniff(sample, delimiters)
