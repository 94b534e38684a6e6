"""Proposing how a log is laid out: lines of sequences, or orders whose later lines are blank."""

import re
from itertools import islice
from pathlib import Path

from recsys.data.reading.cells import column_key
from recsys.data.reading.declaration import Table
from recsys.data.reading.decoding import encoding_of, open_text
from recsys.data.reading.files import files_of
from recsys.data.reading.tables import reading
from recsys.data.reading.unpacking import format_of
from recsys.project.init.sample import Sample

_ORDER = re.compile(r"name|(order|invoice|receipt|transaction|basket)(id|no|number|name)?")
_LINES = 1000


def holds_sequences(table: Table) -> bool:
    """Tell whether each line is a user and then their items.

    Ratings such as `1 113 3 1716953907` look alike, but their lines have one length, and repeat
    their users.
    """
    path = files_of(table, Path())[0]
    with reading(path):
        if table.format or table.columns or table.delimiter or format_of(path) != "csv":
            return False
        with open_text(path, table.encoding or encoding_of(path, is_sample=True)) as file:
            lines = [words for line in islice(file, _LINES) if (words := line.split())]
    return (
        len({len(words) for words in lines}) > 1
        and len({words[0] for words in lines}) > 0.9 * len(lines)
        and all(re.fullmatch(r"[\w-]*\d[\w-]*", word) for words in lines for word in words[:50])
    )


def order_column(log: Sample, columns: list[str]) -> str | None:
    """Return the column in whose groups only the first line has one of `columns`, if any."""
    for order in (name for name in log.text.columns if _ORDER.fullmatch(column_key(name))):
        for cell in map(log.cell, columns):
            is_continued = log.text.db.value(
                f"SELECT count(*) >= 3 AND avg(is_first_only::INT) > 0.95 FROM (SELECT "
                f"count({cell}) = 1 AND min(rowid) = min(rowid) FILTER ({cell} IS NOT NULL) "
                f"AS is_first_only FROM {log.text.name} WHERE {log.cell(order)} IS NOT NULL "
                f"GROUP BY {log.cell(order)} HAVING count(*) > 1 AND count({cell}) > 0)"
            )
            if is_continued:
                return order
    return None
