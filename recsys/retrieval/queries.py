"""Turning requests, which speak of ids, into the arrays that the model and the search read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recsys.common.errors import QueryError, suggest
from recsys.common.storage import Columns
from recsys.data.dataset import UNKNOWN
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import offsets_of
from recsys.data.serving_data import ServingData
from recsys.data.transforms import TRANSFER, Field
from recsys.retrieval.requests import Event, Request, feature_columns, nanoseconds


def build_queries(
    data: ServingData, requests: Sequence[Request]
) -> tuple[Queries, list[list[str]]]:
    """The queries, and for each the items that the release does not know."""
    users = data.users.find(request.user_id for request in requests)
    offsets = data.histories.offsets
    stops = np.where(users >= 0, offsets[users + 1], offsets[users])
    histories = data.histories.cut(offsets[users], stops)
    unknown: list[list[str]] = [[] for _ in requests]
    if any(request.history is not None for request in requests):
        given = _histories(data, [request.history or [] for request in requests], unknown)
        _borrow_columns(given, histories)
        is_stored = np.array([request.history is None for request in requests])
        histories = histories.where(is_stored[histories.owners]).followed_by(given)
    if any(request.events for request in requests):
        fresh = _histories(data, [request.events for request in requests], unknown)
        histories = histories.followed_by(fresh)

    profiles = data.users.features.take(users)
    pairs = enumerate(zip(requests, users.tolist(), strict=True))
    if others := [n for n, (request, user) in pairs if user < 0 or request.profile is not None]:
        [carried] = profiles.take(np.array(others)).transferred().values() or [[None] * len(others)]
        given_profiles = [
            ({TRANSFER: vector} if vector and users[n] >= 0 else {}) | (requests[n].profile or {})
            for n, vector in zip(others, carried, strict=True)
        ]
        profiles = profiles.replacing(np.array(others), _features(profiles, given_profiles, "user"))
    stated = [data.traits.scenario | request.context for request in requests]
    contexts = _features(data.no_context, stated, "context")
    id_rows = np.where(users >= 0, data.users.id_rows[users], UNKNOWN)
    return Queries(histories, id_rows, profiles, contexts), unknown


def denied_items(data: ServingData, requests: Sequence[Request]) -> Histories:
    """Return each request's `deny` list as a history."""
    return _histories(data, [request.deny for request in requests], [[] for _ in requests])


def _histories(
    data: ServingData, lists: Sequence[Sequence[str | Event]], unknown: list[list[str]]
) -> Histories:
    events = [event for events in lists for event in events]
    ids = [event if isinstance(event, str) else event.item_id for event in events]
    offsets = offsets_of(np.array([len(events) for events in lists]))
    columns = {"times": np.array([nanoseconds(event) for event in events], dtype=np.int64)}
    columns |= _types(data.traits.event_types, events)
    columns["is_bare"] = np.array([isinstance(event, str) for event in events], dtype=bool)
    histories = Histories(offsets, data.items.find(ids).astype(np.int32), columns)
    is_known = histories.items >= 0
    if is_known.all():
        return histories
    for event, owner in zip(np.flatnonzero(~is_known), histories.owners[~is_known], strict=True):
        unknown[owner].append(ids[event])
    return histories.where(is_known)


def _borrow_columns(given: Histories, stored: Histories) -> None:
    """Where a history of bare ids begins as the stored one does, those are the same events."""
    owners = given.owners
    twins = np.arange(len(owners)) + (stored.offsets - given.offsets)[owners]
    same = twins < stored.offsets[owners + 1]
    same[same] = stored.items[twins[same]] == given.items[same]
    differences = offsets_of(~same)
    same = (differences[1:] == differences[given.offsets[owners]]) & given.columns["is_bare"]
    for name, column in stored.columns.items():
        given.columns[name][same] = column[twins[same]]


def _types(types: dict[str, bool], events: list[str | Event]) -> Columns:
    """The columns that `Tables.histories` gives the events of a typed log."""
    named = [getattr(event, "type", None) for event in events]
    for name in filter(None, named):
        if name.lower() not in types:
            hint = suggest(name, types) or "The release was trained with no data.event_column."
            raise QueryError(f"{name!r} is no event type. {hint}")
    if not types:
        return {}
    usual = max(types, key=types.__getitem__)
    names = [name.lower() if name else usual for name in named]
    numbers = np.array([1 + list(types).index(name) for name in names], dtype=np.int8)
    return {"types": numbers, "positive": np.array([types[name] for name in names], dtype=bool)}


def _features(like: Features, rows: list[dict[str, object]], what: str) -> Features:
    return Features.encode(like.fields, feature_columns(like.fields, rows, what), len(rows))


def as_baskets(data: ServingData, queries: Queries) -> Queries:
    """Make each history one moment, just now, in which no order or repeat counts."""
    given = queries.histories
    _, events = np.unique(given.pairs, return_index=True)
    baskets = given.select(
        events, offsets_of(np.bincount(given.owners[events], minlength=len(given)))
    )
    return replace(
        queries, histories=baskets.with_columns(times=np.full(len(events), data.newest_time))
    )


def item_columns(data: ServingData, rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Check the attributes of items. A filter's column is there only if a row has it."""
    fields, given = data.items.features.fields, {name for row in rows for name in row}
    filters = sorted(given & data.facets.keys() - {field.name for field in fields})
    return feature_columns(
        fields + [Field(name=name, kind=data.facets[name].kind) for name in filters], rows, "item"
    )
