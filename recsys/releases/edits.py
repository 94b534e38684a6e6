"""Changing what a release knows without training: new or changed entities, and removals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recsys.common.storage import Columns
from recsys.data.dataset import UNKNOWN, Entities
from recsys.data.features import Features
from recsys.data.serving_data import ServingData
from recsys.data.transforms import TRANSFER
from recsys.models.encoder import USER_IDS
from recsys.releases.release import Release
from recsys.sources.base import refreshed

Values = Mapping[str, list[Any]]
FORGOTTEN = ""
"""The id left in a forgotten user's place."""


def with_ids(data: ServingData, users: Iterable[str], items: Iterable[str]) -> ServingData:
    """Append the ids that are new, with no features and no events."""
    all_users, all_items = _appended(data.users, users), _appended(data.items, items)
    added = len(all_items) - len(data.items)
    totals = data.engagement
    return replace(
        data,
        engagement=None if totals is None else np.pad(totals, ((0, added), (0, 0), (0, 0))),
        users=all_users,
        items=all_items,
        titles=data.titles + [None] * added if data.titles else [],
        available=np.pad(data.available, (0, added), constant_values=True),
        listed_from=None if data.listed_from is None else np.pad(data.listed_from, (0, added)),
        recent=np.pad(data.recent, ((0, added), (0, 0))),
        histories=data.histories.extended(len(all_users)),
    )


def described(entities: Entities, ids: Sequence[str], columns: Values) -> Entities:
    """Replace the features of these ids. A transferred vector stays unless `columns` has one."""
    if not ids:
        return entities
    rows, features = entities.find(ids), entities.features
    encoded = Features.encode(
        features.fields, features.take(rows).transferred() | dict(columns), len(ids)
    )
    return replace(entities, features=features.replacing(rows, encoded))


def with_catalogue(
    data: ServingData, ids: Sequence[str], columns: Values, titles: Sequence[str | None] = ()
) -> ServingData:
    """Add these items, or replace the features of those that are known."""
    if not ids:
        return data
    data = with_ids(data, [], ids)
    positions = data.items.find(ids)
    fields = {field.name for field in data.items.features.fields}
    # A feature that is not given is missing, while a filter's column stays as it is.
    cells = {name: [None] * len(ids) for name in fields} | dict(columns)
    facets = data.facets.replacing(positions, cells)
    all_titles = list(data.titles)
    for position, title in zip(positions, titles if all_titles else (), strict=False):
        all_titles[position] = title
    items = described(data.items, ids, columns)
    return replace(data, items=items, facets=facets, titles=all_titles)


def with_listings(
    data: ServingData, ids: Sequence[str], times: Sequence[int | None]
) -> ServingData:
    """Set the times from which these items may be recommended."""
    if data.listed_from is None and not any(times):
        return data
    listed = np.zeros(len(data.items), dtype=np.int64)
    listed[:] = 0 if data.listed_from is None else data.listed_from
    listed[data.items.find(ids)] = [at or 0 for at in times]
    return replace(data, listed_from=listed)


def reencoded(release: Release, data: ServingData, items: np.ndarray) -> Release:
    """The release with this data, and fresh vectors for `items` and for any new ones."""
    from recsys.models.inference import embed_items

    items = np.union1d(items, np.arange(len(release.item_vectors), len(data.items))).astype(int)
    vectors = np.pad(
        release.item_vectors, ((0, len(data.items) - len(release.item_vectors)), (0, 0))
    )
    vectors[items] = embed_items(release.model, data, items)
    return replace(release, data=data, item_vectors=vectors)


def add_items(
    release: Release, ids: Sequence[str], columns: Values, titles: Sequence[str | None] = ()
) -> Release:
    """Return the release with these items added or described anew, and available."""
    data = with_catalogue(release.data, ids, columns, titles)
    items = data.items.find(ids)
    return set_available(reencoded(release, data, items), items, True)


def set_available(release: Release, items: np.ndarray, is_available: bool) -> Release:
    """A withdrawn item is never returned, but still counts in the histories that hold it."""
    available = release.data.available.copy()
    available[items] = is_available
    return replace(release, data=replace(release.data, available=available))


def forget_users(release: Release, users: np.ndarray) -> Release:
    """Erase these users' ids, profiles, histories and embeddings, and their say in the sources."""
    data = release.data
    is_kept = np.ones(len(data.users), dtype=bool)
    is_kept[users] = False
    blanked = described(data.users, [data.users.ids[user] for user in users], {TRANSFER: []})
    ids = [
        id_ if kept else FORGOTTEN for id_, kept in zip(blanked.ids, is_kept.tolist(), strict=True)
    ]
    entities = replace(blanked, ids=ids, id_rows=blanked.id_rows * is_kept)

    def erased(arrays: Columns) -> Columns:
        arrays = dict(arrays)
        for name, table in arrays.items():
            if name.startswith(USER_IDS) and table.ndim:
                arrays[name] = table.copy()
                arrays[name][unused_rows(entities, len(table))] = 0
        return arrays

    encoder, optimizer = release.encoder.with_weights(erased), erased(release.optimizer)
    histories = data.histories.where(np.repeat(is_kept, data.histories.lengths))
    data = replace(data, users=entities, histories=histories)
    theirs = np.unique(release.data.histories.take(users).items)
    sources = refreshed(release.sources, data, theirs) if len(theirs) else release.sources
    journal = release.journal and release.journal.without(is_kept, entities.ids)
    tested = release.tested and release.tested.without(users)
    release = replace(release, journal=journal, tested=tested)
    return replace(release, encoder=encoder, data=data, sources=sources, optimizer=optimizer)


def unused_rows(entities: Entities, rows: int) -> np.ndarray:
    """Return the rows of an id table that no entity has."""
    return np.setdiff1d(np.arange(UNKNOWN + 1, rows), entities.id_rows)


def _appended(entities: Entities, ids: Iterable[str]) -> Entities:
    ids = list(dict.fromkeys(ids))
    new = [ids[place] for place in np.flatnonzero(entities.find(ids) < 0)]
    if not new:
        return entities
    blank = Features.encode(entities.features.fields, {}, len(new))
    id_rows = np.pad(entities.id_rows, (0, len(new)), constant_values=UNKNOWN)
    features = entities.features.followed_by(blank)
    return replace(entities, ids=entities.ids + new, id_rows=id_rows, features=features)
