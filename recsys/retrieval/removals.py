"""Withdrawn items and forgotten users, which stay out of every release that is served later."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from recsys.retrieval.edits import forget_users, set_available, unused_rows
from recsys.retrieval.store import REMOVED, Store
from recsys.retrieval.versions import Stored, Version
from recsys.storage import check_format, read_json, write_json

FORMAT = 1


@dataclass
class Removals:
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

    def enforced(self, store: Store, stored: Stored, **notes: Any) -> Path:
        """Its own folder if it holds nothing that was removed, or else a new release's."""
        known = stored.current.release.knowledge
        items = known.items.find(self.items)
        items = items[(items >= 0) & known.available[items]]
        ids = known.users.ids if self.users else []
        users = np.flatnonzero([_digest(id_) in self.users for id_ in ids])
        if not (len(items) or len(users)):
            return stored.folder
        current = Version(set_available(stored.current.release, items, False), stored.current.state)
        base = None
        if len(users):
            current, base = _forgetting(current, users), _forgetting(stored.base, users)
        return stored.derive(store, "removal", current, base, **notes)


def _forgetting(version: Version, users: np.ndarray) -> Version:
    release = forget_users(version.release, users[users < len(version.release.knowledge.users)])
    state = dict(version.state)
    for name, moments in state.items():
        if name.startswith("users.profile.ids.") and moments.ndim:
            state[name] = moments.copy()
            state[name][unused_rows(release.knowledge.users, len(moments))] = 0
    return Version(release, state)


def _digest(user: str) -> str:
    return hashlib.sha256(user.encode()).hexdigest()
