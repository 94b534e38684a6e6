"""The release that is being served, swapped for a new one only once that is loaded and warm."""

import asyncio
import gc
import logging
from dataclasses import dataclass
from pathlib import Path

from recsys.retrieval.retriever import Retriever
from recsys.retrieval.store import find_release

logger = logging.getLogger(__name__)
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Served:
    name: str
    retriever: Retriever

    @classmethod
    def load(cls, folder: Path) -> "Served":
        retriever = Retriever.load(folder)
        known = retriever.known
        # The first request builds the maps from ids.
        retriever.recommend(known.users.ids[-1], events=known.items.ids[:1])
        return cls(folder.name, retriever)


class Live:
    def __init__(self, path: Path) -> None:
        self._path, self._tried = path, find_release(path)
        self.served = Served.load(self._tried)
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
                    self.served, self.problem = await asyncio.to_thread(Served.load, folder), None
                    gc.freeze()
                    logger.info("Serving release %s.", folder.name)
            except Exception as error:
                if self.problem != str(error):
                    logger.error("Still serving release %s. %s", self.served.name, error)
                self.problem = str(error)
