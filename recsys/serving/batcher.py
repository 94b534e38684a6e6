"""Answering together the requests that arrived together. No request waits for others to come."""

import asyncio

from recsys.retrieval.requests import Recommendation, Request
from recsys.retrieval.retriever import Retriever
from recsys.serving.live import Live

MAX_BATCH = 64
Answer = tuple[Recommendation, str]
"""With the name of the one release that gave it."""
Waiting = tuple[Request, "asyncio.Future[Answer]"]


class Batcher:
    """Collects the requests of one turn of the event loop, and answers them as a batch."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._waiting: list[Waiting] = []

    def submit(self, request: Request) -> "asyncio.Future[Answer]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._drain)
        self._waiting.append((request, loop.create_future()))
        return self._waiting[-1][1]

    def _drain(self) -> None:
        batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._drain)
        _answer(self._live.retriever, [(request, f) for request, f in batch if not f.cancelled()])


def _answer(retriever: Retriever, batch: list[Waiting]) -> None:
    try:
        answers = retriever.recommend_many([request for request, _ in batch])
    except Exception as error:
        if len(batch) == 1:
            batch[0][1].set_exception(error)
            return
        # One bad request must not fail its neighbours.
        for waiting in batch:
            _answer(retriever, [waiting])
    else:
        for (_, future), answer in zip(batch, answers, strict=True):
            future.set_result((answer, retriever.name))
