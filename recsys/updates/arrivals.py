"""Merging new events and rows into what a release knows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.common.errors import ConfigError
from recsys.data.dataset import Dataset, Entities
from recsys.data.engagement import totals_of
from recsys.data.facets import Facets
from recsys.data.features import Features
from recsys.data.histories import SECOND, Histories, first_occurrences
from recsys.data.ragged import offsets_of, run_starts
from recsys.data.reading.attributes import Attributes
from recsys.data.serving_data import ServingData
from recsys.data.text import encode_texts
from recsys.releases.edits import (
    described,
    reencoded,
    set_available,
    with_catalogue,
    with_ids,
    with_listings,
)
from recsys.releases.records import Journal
from recsys.releases.release import Release
from recsys.updates.delivery import Delivery, rows_of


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
    journal: Journal
    """Those events, and the tables' rows."""


def with_rows(release: Release, items: Attributes, users: Attributes) -> Release:
    """Return the release with these rows of the item and user tables, without training."""
    data = _described(release.data, items, users, grow_vocabularies=False)
    edited = set_available(
        reencoded(release, data, data.items.find(items.ids)), data.items.find(items.ids), True
    )
    nothing = data.histories.select(np.zeros(0, dtype=int), np.zeros(1, dtype=int))
    added = Journal(
        nothing.with_columns(weights=np.zeros(0, np.float32)), rows_of(items), rows_of(users)
    )
    return replace(edited, journal=release.journal.followed_by(added) if release.journal else added)


def merge(
    data: ServingData, delivery: Delivery, grow_vocabularies: bool, train_on_known: bool
) -> Arrivals:
    """An event that the release already has is not added again, so files may overlap."""
    data = with_ids(data, delivery.user_ids, delivery.item_ids)
    data = _described(data, delivery.items, delivery.users, grow_vocabularies)
    if grow_vocabularies:
        data = replace(data, no_context=data.no_context.grown(delivery.contexts, min_count=1))
    data, positions = _engaged(data, delivery), data.users.find(delivery.user_ids)

    rows = np.flatnonzero(delivery.events.lengths)
    rows = rows[np.argsort(positions[rows])]
    active, arrived = positions[rows], delivery.events.take(rows)
    arrived.items = data.items.find(delivery.item_ids)[arrived.items].astype(np.int32)
    if data.traits.ordered and not data.traits.timed:
        arrived = arrived.with_columns(times=arrived.times + data.histories.times.max() + SECOND)
    histories, file_rows, is_new = _interleave(data, data.histories.take(active), arrived)

    in_file, weights = file_rows >= 0, arrived.columns["weights"][file_rows]
    new = histories.with_columns(weights=weights).where(is_new)
    lengths = np.zeros(len(data.users), dtype=int)
    lengths[active] = new.lengths
    journal = Journal(
        replace(new, offsets=offsets_of(lengths)), rows_of(delivery.items), rows_of(delivery.users)
    )
    weights = weights * (in_file if train_on_known else is_new)
    data = replace(
        data,
        users=data.users.enrolled(np.bincount(active, minlength=len(data.users)) > 0),
        items=data.items.enrolled(np.bincount(arrived.items, minlength=len(data.items)) > 0),
        histories=data.histories.replacing(active, histories),
    )
    ids = [data.users.ids[user] for user in active]
    context_rows = arrived.columns.get("context_rows", np.zeros(len(arrived.items), dtype=int))
    contexts = max(map(len, delivery.contexts.values()), default=1)
    dataset = Dataset(
        traits=data.traits,
        users=Entities(ids, data.users.id_rows[active], data.users.features.take(active)),
        items=data.items,
        titles=[],
        facets=Facets(),
        available_from=np.zeros(0),
        events=histories,
        bounds=np.column_stack([histories.offsets[:-1], *[histories.offsets[1:]] * 3]),
        weights=weights if data.traits.repeats else weights * first_occurrences(histories),
        context_rows=context_rows[file_rows] * in_file,
        contexts=Features.encode(data.no_context.fields, delivery.contexts, contexts),
    )
    return Arrivals(data, active, dataset, in_file, is_new, journal)


def _described(
    data: ServingData, items: Attributes, users: Attributes, grow_vocabularies: bool
) -> ServingData:
    data = with_ids(data, users.ids, items.ids)
    item_columns, user_columns = _encoded(data.items, items), _encoded(data.users, users)
    if grow_vocabularies:
        data = replace(
            data,
            items=replace(data.items, features=data.items.features.grown(item_columns)),
            users=replace(data.users, features=data.users.features.grown(user_columns)),
        )
    data = with_catalogue(data, items.ids, item_columns, items.titles)
    data = with_listings(data, items.ids, items.listed)
    return replace(data, users=described(data.users, users.ids, user_columns))


def _engaged(data: ServingData, delivery: Delivery) -> ServingData:
    """Add the engagement of rows that are later than all so far, so that files may overlap."""
    if data.engagement is None or data.engaged_to is None or not delivery.engagement:
        return data
    items, times, figures = (delivery.engagement[name] for name in ("item", "time", "figures"))
    if figures.shape[1] != data.engagement.shape[1]:
        raise ConfigError(
            "data.engagement has changed since the current release was trained. "
            "Undo the change, or run `dvc repro`."
        )
    is_later = times > data.engaged_to
    items = data.items.find(delivery.item_ids)[items[is_later]]
    return replace(
        data,
        engagement=data.engagement + totals_of(items, figures[is_later], len(data.items)),
        engaged_to=np.maximum(data.engaged_to, times.max()),
    )


def _interleave(
    data: ServingData, stored: Histories, arrived: Histories
) -> tuple[Histories, np.ndarray, np.ndarray]:
    """Return the merged histories, each event's row in the file or -1, and whether it is new."""
    stored = stored.with_columns(file_rows=np.full(len(stored.items), -1))
    merged = stored.followed_by(arrived.with_columns(file_rows=np.arange(len(arrived.items))))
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


def _encoded(entities: Entities, table: Attributes) -> dict[str, list[Any]]:
    columns = dict(table.features)
    for field in entities.features.fields:
        if field.encoder and field.name in columns:
            columns[field.name] = encode_texts(field.encoder, columns[field.name])
    return columns


@dataclass
class Updated:
    """An updated release, and the counts and checks of the update."""

    release: Release
    report: dict[str, Any]
