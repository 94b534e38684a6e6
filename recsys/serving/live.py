"""The release that is being served, swapped for a new one only once that is loaded and warm."""

import asyncio
import gc
import logging
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from recsys.data.histories import SECOND
from recsys.releases.overrides import Overrides
from recsys.releases.removals import Removals
from recsys.releases.store import OVERRIDES, REMOVED, Store, find_release
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever

logger = logging.getLogger(__name__)
POLL_SECONDS, MAX_WAIT_SECONDS = 0.2, 60
State = tuple[Any, ...]
"""A release's folder, whether it is the current one, and stamps of the store's files."""


def warmed(retriever: Retriever) -> Retriever:
    """Answer a user and a stranger, which builds what later requests share."""
    data = retriever.data
    retriever.recommend_many(
        [Request(user_id=data.users.ids[-1], events=[data.items.ids[0]]), Request()]
    )
    return retriever


class Live:
    """Holds the Retriever of a store's current release, and follows that as it changes."""

    retriever: Retriever

    def __init__(self, path: Path, prefix: str = "") -> None:
        """`prefix` comes before the release's name, to tell it from those of another store."""
        self._path, self.prefix = path, prefix
        self.problem: str | None = None
        """Why the store's current release is not the one that is served."""
        self._served: State = (None,)
        self._take_up(self._state())

    @property
    def name(self) -> str:
        return self.prefix + self.retriever.name

    def _state(self) -> State:
        folder = find_release(self._path)
        files = (folder.parent / name for name in (OVERRIDES, REMOVED))
        is_current = folder == Store(folder.parent).current()
        return (
            folder,
            is_current,
            *((s.st_ino, s.st_mtime_ns) for f in files if f.exists() and (s := f.stat())),
        )

    def _take_up(self, state: State) -> None:
        folder, store = state[0], Store(state[0].parent)
        if folder != self._served[0]:
            retriever = Retriever.load(folder)
            data = retriever.data
        else:
            retriever = self.retriever
            data = Overrides.load(store.root).applied_to(retriever.release.data)
        if not state[1]:
            # Only the current release is rewritten when something is removed.
            data = Removals.load(store).hidden_in(data)
        self.retriever, self._served = warmed(retriever.reading(data)), state
        # Millions of ids would otherwise be walked in every full collection.
        gc.freeze()

    async def follow(self) -> None:
        """Take up each change of the store. One that fails is tried again, less and less often."""
        failed, wait, due = None, 0.0, 0.0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            state = None
            try:
                state = self._state()
                if state == failed and time.monotonic() < due:
                    continue
                if state != self._served:
                    await asyncio.to_thread(self._take_up, state)
                    logger.info("Serving release %s.", self.name)
                self.problem, failed = None, None
            except Exception as error:
                wait = (
                    min(2 * wait, MAX_WAIT_SECONDS) if state and state == failed else POLL_SECONDS
                )
                failed, due = state, time.monotonic() + wait
                if self.problem != str(error):
                    logger.error("Still serving release %s. %s", self.retriever.name, error)
                self.problem = str(error)

    def gauges(self) -> dict[str, tuple[str, float]]:
        """Return what an alert needs to know of the served release, each with its description."""
        release, now = self.retriever.release, time.time()
        gauges = {
            "recsys_release_stale": (
                "1 if the current release cannot be loaded.",
                float(bool(self.problem)),
            )
        }
        if stored := release.notes.get("stored"):
            age = now - datetime.fromisoformat(f"{stored}Z").timestamp()
            gauges["recsys_release_age_seconds"] = ("Since the release was stored.", age)
        if release.data.traits.timed:
            age = now - release.data.newest_time / SECOND
            gauges["recsys_newest_event_age_seconds"] = ("Since the last event that it knows.", age)
        return gauges
