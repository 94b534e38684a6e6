"""Changing what a release knows without training: new or changed entities, and removals."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from recsys.data.dataset import UNKNOWN, Entities, extend_facets
from recsys.data.features import Features
from recsys.data.transforms import TRANSFER
from recsys.retrieval.release import Knowledge, Release

Columns = Mapping[str, list[Any]]
FORGOTTEN = ""
"""The id left in a forgotten user's place."""


def with_ids(known: Knowledge, users: Iterable[str], items: Iterable[str]) -> Knowledge:
    """Append the ids that are new, with no features and no events."""
    all_users, all_items = _appended(known.users, users), _appended(known.items, items)
    added = len(all_items) - len(known.items)
    totals = known.engagement
    return replace(
        known,
        engagement=None if totals is None else np.pad(totals, ((0, added), (0, 0), (0, 0))),
        users=all_users,
        items=all_items,
        titles=known.titles + [None] * added if known.titles else [],
        available=np.pad(known.available, (0, added), constant_values=True),
        recent=np.pad(known.recent, ((0, added), (0, 0))),
        histories=known.histories.extended(len(all_users)),
    )


def described(entities: Entities, ids: Sequence[str], columns: Columns) -> Entities:
    """Replace the features of these ids. A transferred vector stays unless `columns` has one."""
    if not ids:
        return entities
    rows, features = entities.find(ids), entities.features
    encoded = Features.encode(
        features.fields, features.take(rows).transferred() | dict(columns), len(ids)
    )
    return replace(entities, features=features.replacing(rows, encoded))


def with_catalogue(
    known: Knowledge, ids: Sequence[str], columns: Columns, titles: Sequence[str | None] = ()
) -> Knowledge:
    """Add these items, or replace the features of those that are known."""
    if not ids:
        return known
    known = with_ids(known, [], ids)
    positions = known.items.find(ids).tolist()
    replaced = set(positions)
    facets = {
        name: {label: [n for n in items if n not in replaced] for label, items in members.items()}
        for name, members in known.facets.items()
    }
    extend_facets(facets, columns, positions)
    all_titles = list(known.titles)
    for position, title in zip(positions, titles if all_titles else (), strict=False):
        all_titles[position] = title
    items = described(known.items, ids, columns)
    return replace(known, items=items, facets=facets, titles=all_titles)


def reencoded(release: Release, known: Knowledge, items: np.ndarray) -> Release:
    """The release with this knowledge, and fresh vectors for `items` and for any new ones."""
    items = np.union1d(items, np.arange(len(release.item_vectors), len(known.items))).astype(int)
    vectors = np.pad(
        release.item_vectors, ((0, len(known.items) - len(release.item_vectors)), (0, 0))
    )
    vectors[items] = known.item_vectors(release.model, items)
    return replace(release, knowledge=known, item_vectors=vectors)


def add_items(
    release: Release, ids: Sequence[str], columns: Columns, titles: Sequence[str | None] = ()
) -> Release:
    known = with_catalogue(release.knowledge, ids, columns, titles)
    items = known.items.find(ids)
    return set_available(reencoded(release, known, items), items, True)


def set_available(release: Release, items: np.ndarray, is_available: bool) -> Release:
    """A withdrawn item is never returned, but still counts in the histories that hold it."""
    available = release.knowledge.available.copy()
    available[items] = is_available
    return replace(release, knowledge=replace(release.knowledge, available=available))


def forget_users(release: Release, users: np.ndarray) -> Release:
    """Erase these users' ids, profiles, histories and id embeddings."""
    known, model = release.knowledge, release.model
    is_kept = np.ones(len(known.users), dtype=bool)
    is_kept[users] = False
    blanked = described(known.users, [known.users.ids[user] for user in users], {TRANSFER: []})
    ids = [
        id_ if kept else FORGOTTEN for id_, kept in zip(blanked.ids, is_kept.tolist(), strict=True)
    ]
    entities = replace(blanked, ids=ids, id_rows=blanked.id_rows * is_kept)
    if model.users.profile.ids is not None:
        model = deepcopy(model)
        table = model.users.profile.ids.weight  # type: ignore[union-attr]
        with torch.no_grad():
            table[unused_rows(entities, len(table))] = 0
    histories = known.histories.where(np.repeat(is_kept, known.histories.lengths))
    return replace(
        release, model=model, knowledge=replace(known, users=entities, histories=histories)
    )


def unused_rows(entities: Entities, rows: int) -> np.ndarray:
    return np.setdiff1d(np.arange(UNKNOWN + 1, rows), entities.id_rows)


def _appended(entities: Entities, ids: Iterable[str]) -> Entities:
    ids = list(dict.fromkeys(ids))
    new = [ids[place] for place in np.flatnonzero(entities.find(ids) < 0)]
    if not new:
        return entities
    blank = Features.encode(entities.features.fields, {}, len(new))
    id_rows = np.pad(entities.id_rows, (0, len(new)), constant_values=UNKNOWN)
    return Entities(
        entities.ids + new, id_rows, entities.features.followed_by(blank), entities.buckets
    )
