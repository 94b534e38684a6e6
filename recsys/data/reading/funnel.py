"""Reading a funnel log: the items that were retrieved for a request, and dropped before showing."""

from pathlib import Path

from recsys.common.errors import DataError
from recsys.data.impressions import HARD_KINDS, Funnel
from recsys.data.reading.declaration import DataConfig
from recsys.data.reading.sql import Database
from recsys.data.reading.tables import load_tables
from recsys.data.reading.values import Values


def read_funnel(db: Database, config: DataConfig, root: Path) -> tuple[Funnel, dict[str, int]]:
    """The rows whose user and item are in the SQL tables `users` and `items`, and their counts."""
    assert config.funnel and config.time_column
    columns = [config.user_column, config.item_column, config.time_column, config.funnel_column]
    table = load_tables(
        db, "funnel", [config.funnel], root, columns, ids=columns[:2], in_step=columns[2:]
    )
    values, codes = Values(table, config), [*HARD_KINDS, "ignored"]
    kinds = {name: codes.index(kind) for name, kind in config.funnel_stages.items()}
    kind = values.coded(config.funnel_column, kinds, "data.funnel_stages")
    db.run(
        "CREATE TABLE dropped AS SELECT DISTINCT users.position AS users, items.position AS items, "
        f"{values.time(config.time_column)} AS times, ({kind})::TINYINT AS kinds FROM funnel "
        f"JOIN users ON users.id = {values.id(config.user_column)} "
        f"JOIN items ON items.id = {values.id(config.item_column)} "
        f"WHERE times IS NOT NULL AND kinds < {len(HARD_KINDS)}"
    )
    read, kept = (db.value(f"SELECT count(*) FROM {name}") for name in ("funnel", "dropped"))
    if not kept:
        raise DataError(f"data.funnel has {read:,} rows, and none with a user and item of the log.")
    # One request's items are shuffled, so that its last few are a fair sample of them.
    rows = db.arrays("FROM dropped ORDER BY users, times, hash(users, items, times), kinds", kept)
    return Funnel(**rows), {"rows_read": read, "rows_kept": kept}
