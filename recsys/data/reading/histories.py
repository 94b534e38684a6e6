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


def read_histories(path: str, root: Path) -> dict[str, list[Any]]:
    """From `user_id,item_id` in time order. An optional `timestamp` column gives the times."""
    table = Table(path=path)
    histories = defaultdict(list)
    with scratch_database() as db:
        columns = ["user_id", "item_id"]
        timed = "timestamp" in column_names(db, table, root, columns)
        times = ["timestamp"] * timed
        text = load_tables(db, "given", [table], root, columns + times, ids=columns, in_step=times)
        values = Values(text, DataConfig(interactions=table))
        for column in columns:
            values.refuse(column, f"{text.cell(column)} IS NULL", "is empty.")
        time = values.time("timestamp") if timed else "NULL"
        query = f"SELECT {values.id('user_id')}, {values.id('item_id')}, {time} FROM given"
        for user, item, at in db.run(query):
            moment = None if at is None else EPOCH + timedelta(microseconds=at // 1000)
            histories[user].append({"item_id": item, "time": moment} if moment else item)
    if not histories:
        raise DataError(f"{path} has no rows.")
    return histories
