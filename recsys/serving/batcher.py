"""Answering together the requests that arrived together. No request waits for others to come."""

import asyncio
from functools import partial

from recsys.common.errors import IndexUnavailable
from recsys.retrieval.requests import Recommendation, Request
from recsys.retrieval.retriever import Retriever
from recsys.serving.live import Live

MAX_BATCH = 64
Answer = tuple[Recommendation, str]
"""With the name of the one release that gave it."""
Waiting = tuple[Request, "asyncio.Future[Answer]"]


class Batcher:
    """Collects the requests of one turn of the event loop, and answers them as a batch."""

    def __init__(self, live: Live, question: str) -> None:
        self._live, self._question = live, question
        self._waiting: list[Waiting] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, request: Request) -> asyncio.Future[Answer]:
        self._waiting.append((request, asyncio.get_running_loop().create_future()))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return self._waiting[-1][1]

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
            await self._answer(self._live.retriever, batch)
            if self._waiting:
                await asyncio.sleep(0)

    async def _answer(self, retriever: Retriever, batch: list[Waiting]) -> None:
        work = partial(retriever.recommend_many, [request for request, _ in batch], self._question)
        # Only waiting for an index on another machine is worth a thread.
        is_remote = retriever.index is not None and retriever.index.is_remote
        try:
            answers = await asyncio.to_thread(work) if is_remote else work()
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
                    future.set_result((answer, self._live.prefix + retriever.name))
