"""Answering together the requests that arrived together. No request waits for others to come."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from recsys.common.errors import IndexUnavailable
from recsys.retrieval.requests import Recommendation, Request
from recsys.retrieval.retriever import Retriever
from recsys.serving.live import Live

T = TypeVar("T")
MAX_BATCH = 64
Answer = tuple[Recommendation, str]
"""With the name of the one release that gave it."""
Waiting = tuple[Request, "asyncio.Future[Answer]"]


class Batcher:
    """Collects the requests of one turn of the event loop, and answers them as a batch."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._waiting: list[Waiting] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, request: Request) -> "asyncio.Future[Answer]":
        self._waiting.append((request, asyncio.get_running_loop().create_future()))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return self._waiting[-1][1]

    async def run(self, retriever: Retriever, work: Callable[[], T]) -> T:
        """Do the work at once, or in a thread if it waits for an index on another machine."""
        is_remote = retriever.index is not None and retriever.index.is_remote
        return await asyncio.to_thread(work) if is_remote else work()

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            await self._answer(self._live.retriever, batch)
            if self._waiting:
                await asyncio.sleep(0)

    async def _answer(self, retriever: Retriever, batch: list[Waiting]) -> None:
        requests = [request for request, _ in batch]
        try:
            answers = await self.run(retriever, partial(retriever.recommend_many, requests))
        except Exception as error:
            # One bad request must not fail its neighbours, while a silent index fails them all.
            for waiting in batch:
                if len(batch) > 1 and not isinstance(error, IndexUnavailable):
                    await self._answer(retriever, [waiting])
                elif not waiting[1].cancelled():
                    waiting[1].set_exception(error)
        else:
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.cancelled():
                    future.set_result((answer, retriever.name))
