"""Reading new events, and merging them into what a release knows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.errors import ConfigError
from recsys.data.dataset import Dataset, Entities
from recsys.data.engagement import totals_of
from recsys.data.features import Features
from recsys.data.histories import SECOND, Histories, first_occurrences
from recsys.data.ragged import offsets_of, run_starts
from recsys.data.reading.attributes import Attributes, read_attributes
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.reader import Tables, read_tables
from recsys.data.reading.sql import scratch_database
from recsys.data.serving_data import ServingData
from recsys.data.text import encode_texts
from recsys.releases.edits import described, with_catalogue, with_ids
from recsys.releases.release import Release


@dataclass
class Arrivals:
    """A file's events, merged into what a release knows."""

    data: ServingData
    """With the new events in its histories, and an id row for everyone in them."""
    users: np.ndarray
    """Those who have an event in the file."""
    dataset: Dataset
    """Only those users. The file's events have weights, and older ones are context."""
    in_file: np.ndarray
    """[the dataset's events]"""
    is_new: np.ndarray
    """[the dataset's events] those that the release did not have."""


def read_new(
    config: DataConfig,
    data: ServingData,
    events: str,
    items: str | None = None,
    users: str | None = None,
) -> Tables:
    """Read files by the project's declaration: the same columns, filters and positives."""
    _check_features(config, data)
    changes = {
        "interactions": _like(config.interactions, events),
        "items": items and _like(config.items, items),
        "users": users and _like(config.users, users),
        "title_column": items and config.title_column,
    }
    unused = {"validation": None, "test": None, "funnel": None, "available_column": None}
    floors = {"min_user_events": 1, "min_item_events": 1}
    return read_tables(config.model_copy(update=changes | unused | floors), Path())


def read_catalogue(config: DataConfig, data: ServingData, path: str) -> Attributes:
    """Read item rows by the project's declaration."""
    _check_features(config, data)
    table, title = _like(config.items, path), config.title_column if config.items else None
    with scratch_database(config.time_zone) as db:
        specs = config.item_features
        found = read_attributes(db, config, Path(), table, config.item_column, specs, title)
    return replace(found, features=_encoded(data.items, found))


def merge(
    data: ServingData, tables: Tables, grow_vocabularies: bool, train_on_known: bool
) -> Arrivals:
    """An event that the release already has is not added again, so files may overlap."""
    data = with_ids(data, tables.user_ids, tables.item_ids)
    item_columns = _encoded(data.items, tables.items)
    user_columns = _encoded(data.users, tables.users)
    if grow_vocabularies:
        items = replace(data.items, features=data.items.features.grown(item_columns))
        users = replace(data.users, features=data.users.features.grown(user_columns))
        no_context = data.no_context.grown(tables.contexts, min_count=1)
        data = replace(data, items=items, users=users, no_context=no_context)
    data = with_catalogue(data, tables.items.ids, item_columns, tables.items.titles)
    data = replace(data, users=described(data.users, tables.users.ids, user_columns))

    data, rows = _engaged(data, tables), tables.rows
    active, owners = np.unique(data.users.find(tables.user_ids)[rows["user"]], return_inverse=True)
    items_in_file = data.items.find(tables.item_ids)[rows["item"]]
    moved = {"item": items_in_file.astype(np.int32)}
    if data.traits.ordered and not data.traits.timed:
        moved["time"] = rows["time"] + data.histories.times.max() + SECOND
    by_user = np.argsort(owners, kind="stable")
    arrived = tables.histories(
        {name: column[by_user] for name, column in (rows | moved).items()},
        offsets_of(np.bincount(owners)),
        data.traits.event_types,
    )
    histories, file_rows, is_new = _interleave(data, data.histories.take(active), arrived, by_user)

    in_file = file_rows >= 0
    weights = tables.loss_weights(rows)[file_rows] * (in_file if train_on_known else is_new)
    has_events = np.bincount(items_in_file, minlength=len(data.items)) > 0
    data = replace(
        data,
        users=data.users.enrolled(np.bincount(active, minlength=len(data.users)) > 0),
        items=data.items.enrolled(has_events),
        histories=data.histories.replacing(active, histories),
    )
    ids = [data.users.ids[user] for user in active]
    dataset = Dataset(
        traits=data.traits,
        users=Entities(ids, data.users.id_rows[active], data.users.features.take(active)),
        items=data.items,
        titles=[],
        facets={},
        available_from=np.zeros(0),
        events=histories,
        bounds=np.column_stack([histories.offsets[:-1], *[histories.offsets[1:]] * 3]),
        weights=weights if data.traits.repeats else weights * first_occurrences(histories),
        context_rows=rows["context"][file_rows] * in_file,
        contexts=Features.encode(data.no_context.fields, tables.contexts, tables.context_count),
    )
    return Arrivals(data, active, dataset, in_file, is_new)


def _engaged(data: ServingData, tables: Tables) -> ServingData:
    """Add the engagement of rows that are later than all so far, so that files may overlap."""
    if data.engagement is None or data.engaged_to is None:
        return data
    items, times, figures = (
        np.concatenate([tables.rows[name], tables.impressions[name]])
        for name in ("item", "time", "figures")
    )
    if figures.shape[1] != data.engagement.shape[1]:
        raise ConfigError(
            "data.engagement has changed since the current release was trained. "
            "Undo the change, or run `dvc repro`."
        )
    is_later = times > data.engaged_to
    added = totals_of(
        data.items.find(tables.item_ids)[items[is_later]], figures[is_later], len(data.items)
    )
    return replace(
        data,
        engagement=data.engagement + added,
        engaged_to=np.maximum(data.engaged_to, times.max()),
    )


def _interleave(
    data: ServingData, stored: Histories, arrived: Histories, file_rows: np.ndarray
) -> tuple[Histories, np.ndarray, np.ndarray]:
    """Return the merged histories, each event's row in the file or -1, and whether it is new."""
    stored = stored.with_columns(file_rows=np.full(len(stored.items), -1))
    merged = stored.followed_by(arrived.with_columns(file_rows=file_rows))
    file_rows, times = merged.columns.pop("file_rows"), merged.times
    is_new, kept = file_rows >= 0, np.arange(len(times))
    if data.traits.timed or not data.traits.repeats:
        keys = [times, merged.pairs] if data.traits.timed else [merged.pairs]
        keys += [merged.columns["types"]] if data.traits.event_types else []
        order = np.lexsort(keys)
        first = run_starts(*(key[order] for key in keys))
        twins = order[first][np.cumsum(first) - 1]
        is_copy = is_new[order] & ~is_new[twins]
        file_rows[twins[is_copy]] = file_rows[order[is_copy]]
        kept = np.sort(order[~is_copy])
    owners = merged.owners[kept]
    order = kept[np.lexsort((times[kept] * data.traits.ordered, owners))]
    offsets = offsets_of(np.bincount(owners, minlength=len(stored)))
    return merged.select(order, offsets), file_rows[order], is_new[order]


def _like(declared: Table | None, path: str) -> Table:
    """A file with the declared table's ending is taken to have its layout too."""
    if declared and Path(declared.path).suffix == Path(path).suffix:
        return declared.model_copy(update={"path": path})
    return Table(path=path, id_column=declared.id_column if declared else None)


def _encoded(entities: Entities, table: Attributes) -> dict[str, list[Any]]:
    columns = dict(table.features)
    for field in entities.features.fields:
        if field.encoder and field.name in columns:
            columns[field.name] = encode_texts(field.encoder, columns[field.name])
    return columns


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


@dataclass
class Updated:
    """An updated release, and the counts and checks of the update."""

    release: Release
    report: dict[str, Any]
