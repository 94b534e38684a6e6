"""What every request passes through: the limit on its size, and the Prometheus counters."""

import os
import time

from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.serving.schemas import MAX_BODY_BYTES

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Meters:
    """The Prometheus metrics of the service."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.seconds = Histogram(
            *("recsys_request_seconds", "Time to answer.", ["route", "status"]),
            buckets=BUCKETS,
            registry=self._registry,
        )
        self.answers = Counter(
            "recsys_recommendations",
            "Answers by their source.",
            ["source"],
            registry=self._registry,
        )

    def text(self) -> bytes:
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry)


class Guard:
    """ASGI middleware that limits a body's size, and times each request."""

    def __init__(self, app: ASGIApp, meters: Meters) -> None:
        self._app, self._meters = app, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status, size = time.perf_counter(), 500, 0
        declared = int(dict(scope["headers"]).get(b"content-length", 0))

        async def limited() -> Message:
            nonlocal size
            if declared <= MAX_BODY_BYTES:
                message = await receive()
                size += len(message.get("body", b""))
                if size <= MAX_BODY_BYTES:
                    return message
            raise HTTPException(413, f"The body is larger than {MAX_BODY_BYTES:,} bytes.")

        async def noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, limited, noted)
        finally:
            # A path that is no route would make a new series for every typo.
            route = scope["path"] if "endpoint" in scope else "other"
            self._meters.seconds.labels(route, status).observe(time.perf_counter() - start)
