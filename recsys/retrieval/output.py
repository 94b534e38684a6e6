"""Recommendations as a table, written as they come. Only Parquet needs Arrow."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from recsys.common.labels import spreadsheet_safe
from recsys.common.storage import replacing
from recsys.data.ragged import ranges
from recsys.retrieval.requests import Recommendation

Rows = dict[str, Any]
"""The columns `user_id, item_id, rank, score` and, with reasons, `source` and `events`."""


def answer_rows(users: Sequence[str], answers: Sequence[Recommendation]) -> Rows:
    """Return one row for each item of each answer."""
    items, scores = ([*chain(*(getattr(a, name) for a in answers))] for name in ("items", "scores"))
    rows = ranked_rows(users, np.array([len(a.items) for a in answers], dtype=int), items, scores)
    if any(answer.reasons is not None for answer in answers):
        reasons = [reason for answer in answers for reason in answer.reasons or []]
        rows |= {"source": [r.source for r in reasons], "events": [r.events for r in reasons]}
    return rows


def ranked_rows(users: Sequence[str], lengths: np.ndarray, items: Any, scores: Any) -> Rows:
    """`items` and `scores` hold each user's list, end to end."""
    return {
        "user_id": np.repeat(np.array(users, dtype=object), lengths),
        "item_id": items,
        "rank": ranges(np.ones_like(lengths), lengths + 1),
        "score": np.asarray(scores, dtype=np.float32),
    }


def as_arrow(rows: Rows) -> Any:
    """Return the rows as an Arrow table."""
    import pyarrow as pa

    types = {"rank": pa.int32(), "score": pa.float32(), "events": pa.list_(pa.string())}
    return pa.table(rows, pa.schema([(name, types.get(name, pa.string())) for name in rows]))


def write_rows(blocks: Iterable[Rows], path: Path | None, key: str = "user_id") -> None:
    """To a Parquet or CSV file, or as CSV to standard output. `key` names the first column."""
    blocks = ({key: rows.pop("user_id")} | rows for rows in blocks)
    with ExitStack() as stack:
        file = sys.stdout.buffer
        if path:
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        (_write_parquet if path and path.suffix == ".parquet" else _write_csv)(blocks, file)


def _write_parquet(blocks: Iterable[Rows], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    tables = map(as_arrow, blocks)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_csv(blocks: Iterable[Rows], file: IO[bytes]) -> None:
    for place, rows in enumerate(blocks):
        columns = (_cells(name, column) for name, column in rows.items())
        lines = [",".join(rows)] * (not place) + [*map(",".join, zip(*columns, strict=True))]
        file.write("\n".join([*lines, ""]).encode())


def _cells(name: str, column: Any) -> Iterable[str]:
    if name in ("rank", "score"):
        return map("{:.8g}".format, column.tolist())
    return map(_csv_text, map("|".join, column) if name == "events" else column)


@lru_cache(2**16)
def _csv_text(text: str) -> str:
    """Safe in a spreadsheet, and quoted only where it must be."""
    text = spreadsheet_safe(text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text
