"""What every request passes through: the token, the size limit and the Prometheus counters."""

import os
import time
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.serving.access import is_authorised
from recsys.serving.schemas import MAX_BODY_BYTES

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
UNAUTHORISED = JSONResponse(
    {"detail": "Send the header `Authorization: Bearer TOKEN`."},
    401,
    {"WWW-Authenticate": "Bearer"},
)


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

    def text(self, gauges: Mapping[str, tuple[str, float]]) -> bytes:
        """Return the page for Prometheus. `gauges` holds a description and a value by name."""
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
        families = list(registry.collect())
        counts = {
            sample.labels["source"]: sample.value
            for family in families
            for sample in family.samples
            if sample.name == "recsys_recommendations_total"
        }
        share = counts.get("popular", 0) / max(sum(counts.values()), 1)
        fallbacks = "Of the answers so far, those that were popular items.", share
        for name, gauge in {**gauges, "recsys_fallback_share": fallbacks}.items():
            families.append(GaugeMetricFamily(name, *gauge))
        collected: Any = SimpleNamespace(collect=lambda: families)
        return generate_latest(collected)


class Guard:
    """ASGI middleware that checks the token, limits a body's size, and times each request."""

    def __init__(self, app: ASGIApp, meters: Meters, token: str) -> None:
        self._app, self._meters, self._token = app, meters, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status, size = time.perf_counter(), 500, 0
        headers = dict(scope["headers"])
        declared = int(headers.get(b"content-length", 0))
        is_allowed = is_authorised(self._token, scope["path"], headers.get(b"authorization", b""))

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
            await (self._app if is_allowed else UNAUTHORISED)(scope, limited, noted)
        finally:
            # A path that is no route would make a new series for every typo.
            route = scope["path"] if "endpoint" in scope else "other"
            self._meters.seconds.labels(route, status).observe(time.perf_counter() - start)
