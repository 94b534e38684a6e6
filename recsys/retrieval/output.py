"""Recommendations as a table, written as they come."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.common.labels import FORMULA
from recsys.common.storage import replacing
from recsys.data.ragged import owners_of, ranges
from recsys.retrieval.requests import Recommendation

COLUMNS = {
    "user_id": pa.string(),
    "item_id": pa.string(),
    "rank": pa.int32(),
    "score": pa.float32(),
}


def answers_table(users: list[str], answers: list[Recommendation]) -> pa.Table:
    """Return one row for each item of each answer."""
    items, scores = (
        list(chain(*(getattr(a, name) for a in answers))) for name in ("items", "scores")
    )
    lengths = np.array([len(answer.items) for answer in answers], dtype=int)
    return ranked_table(users, lengths, items, scores)


def ranked_table(users: list[str], lengths: np.ndarray, items: Any, scores: Any) -> pa.Table:
    """`items` and `scores` hold each user's list, end to end."""
    owners = pa.array(users, pa.string()).take(owners_of(lengths))
    ranks = ranges(np.ones_like(lengths), lengths + 1)
    return pa.table([owners, items, ranks, scores], schema=pa.schema(COLUMNS))


def write_tables(tables: Iterable[pa.Table], path: Path | None, key: str = "user_id") -> None:
    """To a Parquet or CSV file, or as CSV to standard output. `key` names the first column."""
    columns = [key, *list(COLUMNS)[1:]]
    schema = pa.schema(zip(columns, COLUMNS.values(), strict=True))
    tables = (table.rename_columns(columns) for table in tables)
    with ExitStack() as stack:
        file = (
            stack.enter_context(stack.enter_context(replacing(path)).open("wb")) if path else None
        )
        if path and path.suffix == ".parquet":
            writer = stack.enter_context(pq.ParquetWriter(file, schema))
            for table in tables:
                writer.write_table(table)
            return
        sink = file or sys.stdout.buffer
        for place, table in enumerate(tables):
            lines = [] if place else [",".join(columns)]
            cells = [_csv_text(table[key]), _csv_text(table["item_id"])]
            cells += [table[name].cast(pa.string()) for name in ("rank", "score")]
            lines += pc.binary_join_element_wise(*cells, ",").to_pylist()
            sink.write("\n".join([*lines, ""]).encode())


def _csv_text(column: Any) -> Any:
    """Safe in a spreadsheet, and quoted only where it must be."""
    is_formula = pc.match_substring_regex(column, f"^(?:{FORMULA})")
    column = pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(column, '[",;\t\r\n]'), quoted, column)
