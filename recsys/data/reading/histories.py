"""Reading a table of users' histories, for recommendations in batch."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from recsys.common.errors import DataError
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.sql import scratch_database
from recsys.data.reading.tables import column_names, load_tables
from recsys.data.reading.values import Values

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_histories(
    path: str, root: Path, has_types: bool = False, key: str = "user_id"
) -> dict[str, list[Any]]:
    """From `key` and `item_id` in time order. The columns `timestamp` and `event` are optional."""
    table = Table(path=path)
    histories = defaultdict(list)
    with scratch_database() as db:
        columns = [key, "item_id"]
        names = column_names(db, table, root, columns)
        timed, typed = "timestamp" in names, has_types and "event" in names
        more = ["timestamp"] * timed + ["event"] * typed
        text = load_tables(db, "given", [table], root, columns + more, ids=columns, in_step=more)
        values = Values(text, DataConfig(interactions=table))
        for column in columns:
            values.refuse(column, f"{text.cell(column)} IS NULL", "is empty.")
        time = values.time("timestamp") if timed else "NULL"
        kind = text.cell("event") if typed else "NULL"
        query = f"SELECT {values.id(key)}, {values.id('item_id')}, {time}, {kind} FROM given"
        for user, item, at, name in db.run(query):
            moment = None if at is None else EPOCH + timedelta(microseconds=at // 1000)
            event = {"item_id": item, "time": moment, "type": name}
            histories[user].append(event if moment or name else item)
    if not histories:
        raise DataError(f"{path} has no rows.")
    return histories
