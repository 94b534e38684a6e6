"""Reading all the declared tables into arrays."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.common.errors import DataError
from recsys.common.storage import Columns
from recsys.data.dataset import NEVER
from recsys.data.histories import Histories
from recsys.data.impressions import Funnel
from recsys.data.reading.attributes import Attributes, finish_feature, read_attributes
from recsys.data.reading.declaration import DataConfig, Feature
from recsys.data.reading.events import Accounts, read_events
from recsys.data.reading.funnel import read_funnel
from recsys.data.reading.sql import Database, literal, scratch_database
from recsys.data.reading.tables import Spellings
from recsys.data.transforms import folded

MAX_EVENT_TYPES = 100
SPELT_TABLES = ("interactions", "items", "users")


@dataclass
class Tables:
    """The declared tables as arrays, before any split or fitted transform."""

    accounts: Accounts
    user_ids: list[str]
    item_ids: list[str]
    users: Attributes
    items: Attributes
    rows: Columns
    """user, item, time, weight, part, context and figures of the kept events, by user and time."""
    impressions: Columns
    """The same for rows that were shown and not chosen."""
    contexts: dict[str, list[Any]]
    context_count: int
    first_seen: np.ndarray
    titles: list[str | None]
    in_scenario: np.ndarray
    """[contexts] those of `data.scenario`, or all."""
    other_scenarios: float
    funnel: tuple[Funnel, dict[str, int]] | None

    event_types: list[str]
    """The values of `data.event_column`. `rows["kind"]` holds positions here."""
    spellings: dict[str, Spellings]
    """How the numbers and times of `interactions`, `items` and `users` are spelt. Plain JSON."""

    def loss_weights(self, rows: Columns) -> np.ndarray:
        """Return the rows' weights, with those outside `data.scenario` scaled."""
        scales = np.where(self.in_scenario, 1, self.other_scenarios).astype(np.float32)
        return rows["weight"] * scales[rows["context"]]

    def histories(self, rows: Columns, offsets: np.ndarray, types: Iterable[str] = ()) -> Histories:
        """Return rows as histories. This is where an event gets its columns.

        The event `types` are numbered from 1, and any other type is 0.
        """
        columns = {"times": rows["time"]}
        if self.event_types:
            numbers = {name: number for number, name in enumerate(types, start=1)}
            codes = np.array([numbers.get(name, 0) for name in self.event_types], dtype=np.int8)
            columns |= {"types": codes[rows["kind"]], "positive": rows["weight"] > 0}
        return Histories(offsets, rows["item"], columns)


def read_tables(
    config: DataConfig,
    root: Path,
    more_users: Sequence[str] = (),
    spellings: Mapping[str, Spellings] | None = None,
) -> Tables:
    """Read the declared tables. `more_users` are numbered too, though no table may have them.

    `spellings` are an earlier result's. They decide what these files leave open, such as `1.234`.
    """
    settled = {key: deepcopy((spellings or {}).get(key, {})) for key in SPELT_TABLES}
    with scratch_database(config.time_zone) as db:
        accounts = read_events(db, config, root, settled["interactions"])
        items = read_attributes(
            *(db, config, root, config.items, config.item_column, config.item_columns),
            title=config.title_column,
            listed=config.available_column,
            spellings=settled["items"],
            is_known=partial(_is_logged, db, "item"),
        )
        users = read_attributes(
            *(db, config, root, config.users, config.user_column, config.user_features),
            spellings=settled["users"],
            is_known=partial(_is_logged, db, "user"),
        )
        settled["items"] |= items.spellings
        settled["users"] |= users.spellings
        user_ids = _number(db, "user", [*users.ids, *more_users], accounts, config.min_user_events)
        item_ids = _number(db, "item", items.ids, accounts, config.min_item_events)
        contexts = _number_contexts(db, config.context_features)
        event_types = _number_types(db, config)
        rows = _numbered_rows(db, config, "reason IS NULL", accounts.rows_kept)
        impressions = _numbered_rows(db, config, accounts.is_impression)
        funnel = read_funnel(db, config, root) if config.funnel else None
        by_item = (
            "FROM items LEFT JOIN (SELECT item, {} AS value FROM events WHERE "
            f"reason IS NULL OR {accounts.is_impression} GROUP BY ALL) ON id = item "
            "ORDER BY position"
        )
        first_seen = db.column(f"SELECT coalesce(value, {NEVER}) {by_item.format('min(time)')}")
        titles = []
        if config.title_column and not config.items:
            titles = db.column(f"SELECT value {by_item.format('arg_min(title, rowid)')}")
        context_count = db.value("SELECT count(*) FROM contexts")
    in_scenario = np.ones(context_count, dtype=bool)
    if config.scenario is not None:
        names = contexts[str(config.scenario_feature)]
        in_scenario = np.array([folded(name or "") == folded(config.scenario) for name in names])
    return Tables(
        *(accounts, user_ids, item_ids, users, items, rows, impressions, contexts),
        context_count=context_count,
        first_seen=np.array(first_seen, dtype=np.int64),
        titles=titles,
        in_scenario=in_scenario,
        other_scenarios=config.other_scenarios,
        funnel=funnel,
        event_types=event_types,
        spellings=settled,
    )


def _is_logged(db: Database, side: str, id_: str) -> bool:
    return bool(db.run(f"SELECT 1 FROM events WHERE {side} = {literal(id_)} LIMIT 1"))


def _numbered_rows(
    db: Database, config: DataConfig, condition: str, count: int | None = None
) -> Columns:
    keys = [f"context{n}" for n in range(len(config.context_features))]
    same = " AND ".join(f"events.{key} IS NOT DISTINCT FROM contexts.{key}" for key in keys)
    source = (
        "FROM events JOIN users ON users.id = user JOIN items ON items.id = item "
        f"JOIN contexts ON {same or 'true'} WHERE {condition}"
    )
    figures = [f"figure{n}" for n in range(len(config.engagement))]
    columns = ["users.position AS user", "items.position AS item", "time", "weight", "part"]
    columns += ["contexts.position AS context", *figures]
    if config.event_column:
        columns.append("(SELECT position FROM kinds WHERE id = events.kind) AS kind")
    ties = "events.rowid" if config.time_column else "items.position, part, events.kind"
    rows = db.arrays(
        f"SELECT {', '.join(columns)} {source} ORDER BY users.position, time, {ties}",
        db.value(f"SELECT count(*) {source}") if count is None else count,
    )
    nothing = np.zeros((len(rows["user"]), 0), dtype=np.float32)
    rows["figures"] = np.column_stack([nothing, *map(rows.pop, figures)])
    return rows


def _number(
    db: Database, side: str, listed: list[str], accounts: Accounts, floor: int
) -> list[str]:
    """Make the SQL table `users` or `items`, sorted by id so that file order has no effect."""
    ids = f"SELECT DISTINCT {side} AS id FROM events WHERE reason IS NULL"
    if floor == 1:
        db.connection.register("listed", pa.table({"id": pa.array(listed, pa.string())}))
        ids += f" OR {accounts.is_impression} UNION SELECT id FROM listed"
    db.run(
        f"CREATE TABLE {side}s AS SELECT id, (row_number() OVER (ORDER BY id) - 1)::INT "
        f"AS position FROM ({ids})"
    )
    return db.column(f"SELECT id FROM {side}s ORDER BY position")


def _number_types(db: Database, config: DataConfig) -> list[str]:
    """Make the SQL table `kinds` of the kept rows' event types."""
    if not config.event_column:
        return []
    found = "SELECT DISTINCT kind AS id FROM events WHERE reason IS NULL"
    if (count := db.value(f"SELECT count(*) FROM ({found})")) > MAX_EVENT_TYPES:
        raise DataError(
            f"data.event_column: '{config.event_column}' has {count:,} different values, and the "
            f"limit is {MAX_EVENT_TYPES}. It should hold types such as view and purchase."
        )
    position = "(row_number() OVER (ORDER BY id) - 1)::TINYINT"
    db.run(f"CREATE TABLE kinds AS SELECT id, {position} AS position FROM ({found})")
    return db.column("SELECT id FROM kinds ORDER BY position")


def _number_contexts(db: Database, specs: Mapping[str, Feature]) -> dict[str, list[Any]]:
    """Make the SQL table `contexts` of distinct values, with all missing in row 0."""
    keys = [f"context{n}" for n in range(len(specs))]
    if not keys:
        db.run("CREATE TABLE contexts AS SELECT 0 AS position")
        return {}
    distinct = (
        f"SELECT {', '.join(keys)} FROM events UNION SELECT {', '.join('NULL' for _ in keys)}"
    )
    order = ", ".join(f"{key} NULLS FIRST" for key in keys)
    db.run(
        f"CREATE TABLE contexts AS SELECT *, (row_number() OVER (ORDER BY {order}) - 1)::INT "
        f"AS position FROM ({distinct})"
    )
    return {
        name: finish_feature(spec, db.column(f"SELECT {key} FROM contexts ORDER BY position"))
        for key, (name, spec) in zip(keys, specs.items(), strict=True)
    }
