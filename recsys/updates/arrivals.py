"""Reading new events, and merging them into what a release knows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys.data.attributes import Attributes, read_attributes
from recsys.data.dataset import SECOND, Dataset, Entities, Histories
from recsys.data.declaration import DataConfig, Table
from recsys.data.engagement import totals_of
from recsys.data.features import Features
from recsys.data.prepare import first_occurrences
from recsys.data.ragged import offsets_of, run_starts
from recsys.data.reader import Tables, read_tables
from recsys.data.sql import scratch_database
from recsys.data.text import encode_texts
from recsys.errors import ConfigError
from recsys.retrieval.edits import described, with_catalogue, with_ids
from recsys.retrieval.release import Knowledge


@dataclass
class Arrivals:
    known: Knowledge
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
    known: Knowledge,
    events: str,
    items: str | None = None,
    users: str | None = None,
) -> Tables:
    """Read files by the project's declaration: the same columns, filters and positives."""
    _check_features(config, known)
    changes = {
        "interactions": _like(config.interactions, events),
        "items": items and _like(config.items, items),
        "users": users and _like(config.users, users),
        "title_column": items and config.title_column,
    }
    unused = {"validation": None, "test": None, "funnel": None, "available_column": None}
    floors = {"min_user_events": 1, "min_item_events": 1}
    return read_tables(config.model_copy(update=changes | unused | floors), Path())


def read_catalogue(config: DataConfig, known: Knowledge, path: str) -> Attributes:
    _check_features(config, known)
    table, title = _like(config.items, path), config.title_column if config.items else None
    with scratch_database(config.time_zone) as db:
        specs = config.item_features
        found = read_attributes(db, config, Path(), table, config.item_column, specs, title)
    return replace(found, features=_encoded(known.items, found))


def merge(
    known: Knowledge, tables: Tables, grow_vocabularies: bool, train_on_known: bool
) -> Arrivals:
    """An event that the release already has is not added again, so files may overlap."""
    known = with_ids(known, tables.user_ids, tables.item_ids)
    item_columns = _encoded(known.items, tables.items)
    user_columns = _encoded(known.users, tables.users)
    if grow_vocabularies:
        items = replace(known.items, features=known.items.features.grown(item_columns))
        users = replace(known.users, features=known.users.features.grown(user_columns))
        no_context = known.no_context.grown(tables.contexts, min_count=1)
        known = replace(known, items=items, users=users, no_context=no_context)
    known = with_catalogue(known, tables.items.ids, item_columns, tables.items.titles)
    known = replace(known, users=described(known.users, tables.users.ids, user_columns))

    known, rows = _engaged(known, tables), tables.rows
    active, owners = np.unique(known.users.find(tables.user_ids)[rows["user"]], return_inverse=True)
    items_in_file = known.items.find(tables.item_ids)[rows["item"]]
    stored = known.histories.take(active)
    times = rows["time"]
    if known.traits.ordered and not known.traits.timed:
        times = times + known.histories.times.max() + SECOND
    histories, file_rows, is_new = _interleave(known, stored, owners, items_in_file, times)

    in_file = file_rows >= 0
    weights = rows["weight"][file_rows] * (in_file if train_on_known else is_new)
    has_events = np.bincount(items_in_file, minlength=len(known.items)) > 0
    known = replace(
        known,
        users=known.users.enrolled(np.bincount(active, minlength=len(known.users)) > 0),
        items=known.items.enrolled(has_events),
        histories=known.histories.replacing(active, histories),
    )
    ids = [known.users.ids[user] for user in active]
    dataset = Dataset(
        traits=known.traits,
        users=Entities(ids, known.users.id_rows[active], known.users.features.take(active)),
        items=known.items,
        titles=[],
        facets={},
        available_from=np.zeros(0),
        events=histories,
        bounds=np.column_stack([histories.offsets[:-1], *[histories.offsets[1:]] * 3]),
        weights=weights if known.traits.repeats else weights * first_occurrences(histories),
        context_rows=rows["context"][file_rows] * in_file,
        contexts=Features.encode(known.no_context.fields, tables.contexts, tables.context_count),
    )
    return Arrivals(known, active, dataset, in_file, is_new)


def _engaged(known: Knowledge, tables: Tables) -> Knowledge:
    """Add the engagement of rows that are later than all so far, so that files may overlap."""
    if known.engagement is None or known.engaged_to is None:
        return known
    items, times, figures = (
        np.concatenate([tables.rows[name], tables.shown[name]])
        for name in ("item", "time", "figures")
    )
    if figures.shape[1] != known.engagement.shape[1]:
        raise ConfigError(
            "data.engagement has changed since the current release was trained. "
            "Undo the change, or run `dvc repro`."
        )
    is_later = times > known.engaged_to
    added = totals_of(
        known.items.find(tables.item_ids)[items[is_later]], figures[is_later], len(known.items)
    )
    return replace(
        known,
        engagement=known.engagement + added,
        engaged_to=np.maximum(known.engaged_to, times.max()),
    )


def _interleave(
    known: Knowledge, stored: Histories, owners: np.ndarray, items: np.ndarray, times: np.ndarray
) -> tuple[Histories, np.ndarray, np.ndarray]:
    """The merged histories, each event's row in the file or -1, and whether it is new."""
    old = len(stored.items)
    pairs = np.concatenate([stored.pairs, owners << 32 | items])
    times, is_new = np.concatenate([stored.times, times]), np.arange(len(pairs)) >= old
    file_rows = np.where(is_new, np.arange(len(pairs)) - old, -1)
    if known.traits.timed or not known.traits.repeats:
        keys = (times, pairs) if known.traits.timed else (pairs,)
        order = np.lexsort(keys)
        first = run_starts(*(key[order] for key in keys))
        twins = order[first][np.cumsum(first) - 1]
        is_copy = is_new[order] & ~is_new[twins]
        file_rows[twins[is_copy]] = file_rows[order[is_copy]]
        kept = np.sort(order[~is_copy])
        pairs, times, is_new, file_rows = pairs[kept], times[kept], is_new[kept], file_rows[kept]
    order = np.lexsort((times * known.traits.ordered, pairs >> 32))
    offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(stored)))
    return (
        Histories(offsets, pairs[order].astype(np.int32), times[order]),
        file_rows[order],
        is_new[order],
    )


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


def _check_features(config: DataConfig, known: Knowledge) -> None:
    sides = {
        "item": known.items.features,
        "user": known.users.features,
        "context": known.no_context,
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
