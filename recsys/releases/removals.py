"""Withdrawn items and forgotten users, which stay out of every release that is served later."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from recsys.common.errors import QueryError
from recsys.common.labels import clean_label
from recsys.common.storage import check_format, read_json, write_json
from recsys.releases.edits import forget_users, set_available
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

    def enforced(self, store: Store, release: Release, **notes: Any) -> Path:
        """Return the release's folder if it holds nothing that was removed, or else a new one."""
        data = release.data
        items = data.items.find(self.items)
        items = items[(items >= 0) & data.available[items]]
        ids = data.users.ids if self.users else []
        users = np.flatnonzero([_digest(id_) in self.users for id_ in ids])
        if not (len(items) or len(users)):
            return release.folder
        patched, whole = set_available(release, items, False), None
        if len(users):
            patched, whole = forget_users(patched, users), release.whole
            whole = forget_users(whole, users[users < len(whole.data.users)])
        return derive(store, release, "removal", patched, whole, **notes)


def remove(store: Store, items: list[str], users: list[str]) -> Path:
    """Withdraw items and forget users, now and in every later release."""
    if not (items or users):
        raise QueryError("Name what to remove, with --items or --users.")
    items, users = [*map(clean_label, items)], [*map(clean_label, users)]
    with store.locked():
        release = load_release(store.root, with_optimizer=True)
        data = release.data
        for side, ids, entities in [("item", items, data.items), ("user", users, data.users)]:
            if len(unknown := (entities.find(ids) < 0).nonzero()[0]):
                raise QueryError(f"The current release has no {side} {ids[unknown[0]]!r}.")
        removals = Removals.load(store)
        removals.add(items, users)
        folder = removals.enforced(store, release)
        removals.save(store)
        store.activate(folder)
    return folder


def _digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()
