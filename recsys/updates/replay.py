"""Carrying the updates and edits of the served release over to the one that replaces it."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.logs import quiet
from recsys.data.dataset import Entities
from recsys.data.hashing import mix
from recsys.data.histories import Histories
from recsys.data.periods import end_of
from recsys.releases.edits import FORGOTTEN
from recsys.releases.files import derive, load_release
from recsys.releases.records import Journal, Rows
from recsys.releases.release import Release
from recsys.releases.store import Store
from recsys.updates.arrivals import with_rows
from recsys.updates.delivery import Delivery, table_of

logger = logging.getLogger(__name__)


def replay(store: Store, served: Path, successor: Path) -> Path:
    """Store the successor with what it lacks of the served release's journal, and return it."""
    old, new = (load_release(folder, for_writing=True) for folder in (served, successor))
    journal = old.journal or _inferred_journal(old, new)
    items = _still_standing(journal.items, old.data.items, new.data.items)
    users = _still_standing(journal.users, old.data.users, new.data.users)
    delivery = _missing_events(journal.events, old, new)
    if not (items or users or len(delivery.events.items)):
        return successor
    release = with_rows(new, table_of(items), table_of(users)) if items or users else new
    if len(delivery.events.items):
        release = _trained_on(release, delivery)
    summary = "Replayed %d later events and %d edited rows onto release %s."
    logger.info(summary, len(delivery.events.items), len(items) + len(users), successor.name)
    notes: dict[str, Any] = {"parent": served.name, "applied": old.notes.get("applied", [])}
    notes["updated_to"] = int(release.data.histories.times.max())
    return derive(store, new, "replay", release, **notes)


def _trained_on(release: Release, delivery: Delivery) -> Release:
    from recsys.training.trained import stored_recipe
    from recsys.updates.config import UpdateConfig
    from recsys.updates.gate import UpdateRefused
    from recsys.updates.modes import update_incremental

    recipe = stored_recipe(release.folder)
    with quiet("recsys.training"):
        try:
            return update_incremental(release, delivery, recipe, UpdateConfig()).release
        except UpdateRefused:
            # The events were accepted before, so they join the histories even so.
            idle = delivery.events.with_columns(weights=0 * delivery.events.columns["weights"])
            return update_incremental(
                release, replace(delivery, events=idle), recipe, UpdateConfig()
            ).release


def _inferred_journal(old: Release, new: Release) -> Journal:
    """Formats 1 and 2 kept none, so their updates are taken to be the events after the new log."""
    events = old.data.histories
    is_later = (events.times > new.data.histories.times.max()) & ("updated_to" in old.notes)
    events = events.where(is_later & old.data.traits.timed)
    return Journal(events.with_columns(weights=np.ones(len(events.items), np.float32)), {}, {})


def _still_standing(rows: Rows, old: Entities, new: Entities) -> Rows:
    """An edit holds until the project's own table changes that row."""

    def digests(entities: Entities) -> np.ndarray:
        known = np.zeros(0, dtype=int) if entities.digests is None else entities.digests
        return np.pad(known, (0, len(entities) + 1 - len(known)))[entities.find(rows)]

    kinds = {(field.name, field.kind) for field in old.features.fields}
    usable = {field.name for field in new.features.fields if (field.name, field.kind) in kinds}
    return {
        id_: row | {"features": {k: v for k, v in row["features"].items() if k in usable}}
        for (id_, row), before, after in zip(rows.items(), digests(old), digests(new), strict=True)
        if after in (0, before)
    }


def _missing_events(events: Histories, old: Release, new: Release) -> Delivery:
    """The journal's events that the new release lacks."""
    traits, log = new.data.traits, new.data.histories
    if traits.timed != old.data.traits.timed or bool(traits.event_types) != (
        "types" in events.columns
    ):
        events = events.where(np.zeros(len(events.items), dtype=bool))
    users = np.flatnonzero(events.lengths)
    users = (
        users[[old.data.users.ids[user] != FORGOTTEN for user in users]] if len(users) else users
    )
    events, user_ids = events.take(users), [old.data.users.ids[user] for user in users]
    if "types" in events.columns:
        names = [*traits.event_types]
        codes = [
            1 + names.index(name) if name in names else 0 for name in old.data.traits.event_types
        ]
        events = events.with_columns(types=np.array([0, *codes], np.int8)[events.columns["types"]])
    if traits.timed:
        rules = [r.notes.get("figures", {}).get("declared", {}).get("rules") for r in (old, new)]
        # Where the filters have changed, the log decides for its own period.
        events = events.where(
            events.times >= (log.times.min() if rules[0] == rules[1] else end_of(log.times) + 1)
        )
    positions = new.data.users.find(user_ids)
    logged = log.cut(
        log.offsets[positions],
        np.where(positions >= 0, log.offsets[positions + 1], log.offsets[positions]),
    )
    logged.items = old.data.items.find(new.data.items.ids[item] for item in logged.items)
    logged = logged.where(logged.items >= 0)
    events = events.where(
        ~_are_logged(events, logged, old.data.histories.take(users), traits.timed)
    )
    if traits.ordered and not traits.timed and len(events.items):
        events = events.with_columns(times=events.times - events.times.min())
    items, events.items = np.unique(events.items, return_inverse=True)
    return Delivery(user_ids, [old.data.items.ids[item] for item in items], events)


def _are_logged(events: Histories, logged: Histories, served: Histories, timed: bool) -> np.ndarray:
    """[events] those that `logged` has. With no times, pairs of user and item are counted."""

    def keys(histories: Histories) -> np.ndarray:
        kinds = histories.pairs << 1 | histories.is_positive
        return mix(kinds) ^ mix(histories.times * timed, 1)

    wanted = keys(events)
    order, ranks = np.argsort(wanted, kind="stable"), np.empty(len(wanted), dtype=int)
    ranks[order] = np.searchsorted(wanted[order], wanted[order], side="right") - np.arange(
        len(order)
    )

    def count(histories: Histories) -> np.ndarray:
        known = np.sort(keys(histories))
        return np.searchsorted(known, wanted, side="right") - np.searchsorted(known, wanted)

    # `ranks` counts from a pair's latest event, and the latest are those that the log lacks.
    return count(logged) > 0 if timed else ranks > count(served) - count(logged)
