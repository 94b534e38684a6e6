"""Withdrawn items and forgotten users, which stay out of every release that is served later."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from recsys.common.errors import QueryError
from recsys.common.labels import clean_label
from recsys.common.storage import check_format, read_json, write_json
from recsys.data.serving_data import ServingData
from recsys.releases.edits import FORGOTTEN, forget_users, set_available
from recsys.releases.files import derive, load_release
from recsys.releases.release import Release
from recsys.releases.store import REMOVED, Store

FORMAT = 1


@dataclass
class Removals:
    """A store's withdrawn items and forgotten users."""

    items: set[str]
    users: set[str]
    """Digests, so that the list does not itself keep the ids."""

    @classmethod
    def load(cls, store: Store) -> Self:
        if not (store.root / REMOVED).exists():
            return cls(set(), set())
        stored = read_json(store.root / REMOVED)
        check_format(stored.get("format"), FORMAT, store.root / REMOVED)
        return cls(set(stored["items"]), set(stored["users"]))

    def save(self, store: Store) -> None:
        stored = {"format": FORMAT, "items": sorted(self.items), "users": sorted(self.users)}
        write_json(store.root / REMOVED, stored)

    def add(self, items: Iterable[str], users: Iterable[str]) -> None:
        self.items |= set(items)
        self.users |= set(map(_digest, users))

    def forgets(self, ids: Iterable[str]) -> np.ndarray:
        """Return a mask of the users who were forgotten."""
        return np.array(
            [bool(self.users) and _digest(id_) in self.users for id_ in ids], dtype=bool
        )

    def applied_to(self, release: Release) -> Release:
        """Return the release without what was removed, or itself if it holds none of that."""
        data = release.data
        items = data.items.positions_of(self.items)
        if len(items := items[data.available[items]]):
            release = set_available(release, items, False)
        users = np.flatnonzero(self.forgets(data.users.ids))
        return forget_users(release, users) if len(users) else release

    def hidden_in(self, data: ServingData) -> ServingData:
        """Return the data of an older release, in which no request reaches what was removed."""
        available = data.available.copy()
        available[data.items.positions_of(self.items)] = False
        users = data.users
        if (is_gone := self.forgets(users.ids)).any():
            users = replace(
                users, ids=np.where(is_gone, FORGOTTEN, np.array(users.ids, object)).tolist()
            )
        return replace(data, users=users, available=available)

    def enforced(self, store: Store, release: Release, **notes: Any) -> Path:
        """Return the release's folder if it holds nothing that was removed, or else a new one."""
        if (patched := self.applied_to(release)) is release:
            return release.folder
        whole = None
        if patched.data.users is not release.data.users:
            whole = Removals(set(), self.users).applied_to(release.whole)
            whole = replace(whole, journal=None, tested=patched.tested)
        return derive(store, release, "removal", patched, whole, **notes)


def remove(store: Store, items: list[str], users: list[str]) -> Path:
    """Withdraw items and forget users, now and in every later release."""
    if not (items or users):
        raise QueryError("Name what to remove, with --items or --users.")
    items, users = [*map(clean_label, items)], [*map(clean_label, users)]
    with store.locked():
        release = load_release(store.root, for_writing=True)
        data = release.data
        for side, ids, entities in [("item", items, data.items), ("user", users, data.users)]:
            if len(unknown := (entities.find(ids) < 0).nonzero()[0]):
                raise QueryError(f"The current release has no {side} {ids[unknown[0]]!r}.")
        removals = Removals.load(store)
        removals.add(items, users)
        removals.save(store)
        folder = removals.enforced(store, release)
        store.activate(folder)
    return folder


def _digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()
