"""New events and rows, as they are read from the files of an update."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.errors import ConfigError
from recsys.common.storage import Columns
from recsys.data.dataset import NEVER
from recsys.data.histories import Histories
from recsys.data.periods import STRAY, usual_range
from recsys.data.ragged import offsets_of
from recsys.data.reading.attributes import Attributes, read_attributes
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.reader import read_tables
from recsys.data.reading.sql import scratch_database
from recsys.data.serving_data import ServingData
from recsys.releases.records import Rows


@dataclass
class Delivery:
    """What an update brings."""

    user_ids: list[str]
    item_ids: list[str]
    events: Histories
    """A history for each of `user_ids`, of positions in `item_ids`, with the column `weights`."""
    items: Attributes = field(default_factory=Attributes)
    users: Attributes = field(default_factory=Attributes)
    contexts: dict[str, list[Any]] = field(default_factory=dict)
    """The distinct contexts, of which the events' column `context_rows`, if any, picks."""
    engagement: Columns = field(default_factory=dict)
    """The `item`, `time` and `figures` of the events and the impressions."""
    rows_read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)

    def without_users(self, is_gone: np.ndarray, reason: str) -> Delivery:
        """Leave out the users that the mask picks, and count their events as dropped."""
        if not is_gone.any():
            return self
        kept = np.flatnonzero(~is_gone)
        ids = [self.user_ids[user] for user in kept]
        rows, wanted = rows_of(self.users), set(ids)
        users = table_of({id_: row for id_, row in rows.items() if id_ in wanted})
        dropped = self.dropped | {reason: int(self.events.lengths[is_gone].sum())}
        return replace(
            self, user_ids=ids, events=self.events.take(kept), users=users, dropped=dropped
        )

    def positives(self) -> list[tuple[str, str, int]]:
        """Return each positive's user, item and time."""
        events = self.events.positives
        rows = zip(
            events.owners.tolist(), events.items.tolist(), events.times.tolist(), strict=True
        )
        return [(self.user_ids[user], self.item_ids[item], at) for user, item, at in rows]


def read_new(
    config: DataConfig,
    data: ServingData,
    events: str,
    items: str | None = None,
    users: str | None = None,
) -> Delivery:
    """Read files by the project's declaration: the same columns, filters and positives."""
    _check_features(config, data)
    changes = {
        "interactions": table_like(config.interactions, events),
        "items": items and table_like(config.items, items),
        "users": users and table_like(config.users, users),
        "title_column": items and config.title_column,
        "available_column": items and config.available_column,
    }
    unused: dict[str, Any] = {"item_filters": {}, "validation": None, "test": None, "funnel": None}
    floors = {"min_user_events": 1, "min_item_events": 1}
    config = config.model_copy(update=changes | unused | floors)
    tables = read_tables(config, Path(), spellings=data.spellings)
    rows, dropped = tables.rows, tables.accounts.dropped
    offsets = offsets_of(np.bincount(rows["user"], minlength=len(tables.user_ids)))
    found = tables.histories(rows, offsets, data.traits.event_types)
    found = found.with_columns(weights=tables.loss_weights(rows), context_rows=rows["context"])
    every = {
        name: np.concatenate([rows[name], tables.impressions[name]])
        for name in ("item", "time", "figures")
    }
    if data.traits.timed and len(every["time"]):
        first, last = _usual_range(data, every["time"])
        if strays := np.count_nonzero(
            ~(is_usual := (found.times >= first) & (found.times <= last))
        ):
            found, dropped = found.where(is_usual), dropped | {STRAY: int(strays)}
        every = {name: column[every["time"] <= last] for name, column in every.items()}
    return Delivery(
        *(tables.user_ids, tables.item_ids, found, tables.items, tables.users, tables.contexts),
        *(every, tables.accounts.rows_read, dropped),
    )


def read_catalogue(config: DataConfig, data: ServingData, path: str) -> Attributes:
    """Read item rows by the project's declaration."""
    _check_features(config, data)
    table, title = table_like(config.items, path), config.title_column if config.items else None
    with scratch_database(config.time_zone) as db:
        return read_attributes(
            *(db, config, Path(), table, config.item_column, config.item_features, title),
            listed=config.available_column,
            spellings=dict((data.spellings or {}).get("items", {})),
            is_known=lambda id_: bool(data.items.find([id_])[0] >= 0),
        )


def rows_of(table: Attributes) -> Rows:
    """Return a table as the rows that a journal keeps."""
    return {
        id_: {"features": {name: column[n] for name, column in table.features.items()}}
        | {"title": table.titles[n], "listed": table.listed[n]}
        for n, id_ in enumerate(table.ids)
    }


def table_of(rows: Rows) -> Attributes:
    """Return a journal's rows as a table."""
    names = dict.fromkeys(name for row in rows.values() for name in row["features"])
    features = {name: [row["features"].get(name) for row in rows.values()] for name in names}
    titles, listed = ([row[key] for row in rows.values()] for key in ("title", "listed"))
    return Attributes(list(rows), features, titles, listed)


def _usual_range(data: ServingData, times: np.ndarray) -> tuple[int, int]:
    """The release's range, extended up to the present as far as the file's own range goes."""
    first, last = usual_range(data.histories.times)
    last = max(last, min(time.time_ns() + 86_400 * 10**9, usual_range(times)[1]))
    return max(first, -NEVER), min(last, NEVER)


def table_like(declared: Table | None, path: str) -> Table:
    """A file with the declared table's ending is taken to have its layout too."""
    if declared and Path(declared.path).suffix == Path(path).suffix:
        return declared.model_copy(update={"path": path})
    kept = declared.model_dump(include={"id_column", "fill_within"}) if declared else {}
    return Table(path=path, **kept)


def _check_features(config: DataConfig, data: ServingData) -> None:
    if bool(config.event_column) != bool(data.traits.event_types):
        raise ConfigError(
            "data.event_column has changed since the current release was trained. "
            "Undo the change, or run `dvc repro`."
        )
    sides = {
        "item": data.items.features,
        "user": data.users.features,
        "context": data.no_context,
    }
    for side, features in sides.items():
        specs = getattr(config, f"{side}_features")
        declared = {name: "vector" if spec.encoder else spec.kind for name, spec in specs.items()}
        if declared != {
            field.name: field.kind for field in features.fields if not field.transferred
        }:
            raise ConfigError(
                f"data.{side}_features has changed since the current release was trained. "
                "Undo the change, or run `dvc repro`."
            )
