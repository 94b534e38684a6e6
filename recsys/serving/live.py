"""The release that is being served, swapped for a new one only once that is loaded and warm."""

import asyncio
import gc
import logging
from pathlib import Path

from recsys.releases.store import find_release
from recsys.retrieval.retriever import Retriever

logger = logging.getLogger(__name__)
POLL_SECONDS = 0.5


def warmed(folder: Path) -> Retriever:
    """Load a release and answer one request, which builds the maps from ids."""
    retriever = Retriever.load(folder)
    retriever.recommend(retriever.data.users.ids[-1], events=retriever.data.items.ids[:1])
    return retriever


class Live:
    """Holds the Retriever of a store's current release, and follows that as it changes."""

    def __init__(self, path: Path) -> None:
        self._path, self._tried = path, find_release(path)
        self.retriever = warmed(self._tried)
        self.problem: str | None = None
        """Why the store's current release is not the one that is served."""
        # Millions of ids would otherwise be walked in every full collection.
        gc.freeze()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                if (folder := find_release(self._path)) != self._tried:
                    self._tried = folder
                    self.retriever, self.problem = await asyncio.to_thread(warmed, folder), None
                    gc.freeze()
                    logger.info("Serving release %s.", folder.name)
            except Exception as error:
                if self.problem != str(error):
                    logger.error("Still serving release %s. %s", self.retriever.name, error)
                self.problem = str(error)
