"""The release that is being served, swapped for a new one only once that is loaded and warm."""

import asyncio
import gc
import logging
import time
from datetime import datetime
from pathlib import Path

from recsys.data.histories import SECOND
from recsys.releases.store import find_release
from recsys.retrieval.retriever import Retriever

logger = logging.getLogger(__name__)
POLL_SECONDS, MAX_WAIT_SECONDS = 0.5, 60


def warmed(folder: Path) -> Retriever:
    """Load a release and answer one request, which builds the maps from ids."""
    retriever = Retriever.load(folder)
    retriever.recommend(retriever.data.users.ids[-1], events=retriever.data.items.ids[:1])
    return retriever


class Live:
    """Holds the Retriever of a store's current release, and follows that as it changes."""

    def __init__(self, path: Path) -> None:
        self._path, self.retriever = path, warmed(find_release(path))
        self.problem: str | None = None
        """Why the store's current release is not the one that is served."""
        # Millions of ids would otherwise be walked in every full collection.
        gc.freeze()

    async def follow(self) -> None:
        """Load each new current release. One that fails is tried again, less and less often."""
        failed, wait, due = None, 0.0, 0.0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            folder = None
            try:
                folder = find_release(self._path)
                if folder == failed and time.monotonic() < due:
                    continue
                if folder != self.retriever.release.folder:
                    self.retriever = await asyncio.to_thread(warmed, folder)
                    gc.freeze()
                    logger.info("Serving release %s.", folder.name)
                self.problem, failed = None, None
            except Exception as error:
                wait = (
                    min(2 * wait, MAX_WAIT_SECONDS) if folder and folder == failed else POLL_SECONDS
                )
                failed, due = folder, time.monotonic() + wait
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
