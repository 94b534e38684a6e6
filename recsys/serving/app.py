"""The routes. None of them changes anything: releases arrive through the store."""

import asyncio
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from pydantic_core import to_json

from recsys.common.errors import IndexUnavailable, QueryError, UnknownItem
from recsys.common.logs import set_up_logging
from recsys.common.version import VERSION
from recsys.retrieval.requests import Recommendation, explain
from recsys.serving.access import TOKEN
from recsys.serving.batcher import Batcher
from recsys.serving.guard import Guard, Meters
from recsys.serving.live import Live
from recsys.serving.schemas import Answer, RecommendBody, SimilarBody, UserQuery

logger = logging.getLogger(__name__)


class JsonRoute(APIRoute):
    """Validates a body straight from its bytes, as JSON under any content type.

    FastAPI's own handling of a body would cost as much as the retrieval.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not (body := get_type_hints(self.endpoint).get("body")):
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await self.endpoint(body.model_validate_json(await request.body()))

        return handle


def create_app(path: Path, token: str = "", log: Path | None = None) -> FastAPI:
    """Serve a release, or follow the current release of a project or a store."""
    live, meters = Live(path), Meters()
    batcher = Batcher(live)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(live.follow())
        yield
        following.cancel()

    app = FastAPI(title="recsys", version=VERSION, lifespan=lifespan)
    app.router.route_class = JsonRoute
    app.add_middleware(Guard, meters=meters, token=token)
    for kind in (QueryError, IndexUnavailable, ValidationError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)

    def reply(found: Recommendation, release: str, body: RecommendBody | None = None) -> Response:
        if log and body:
            line = {"time": time.time_ns(), "release": release, "user_id": body.user_id}
            _append(log, line | {"items": found.items, "source": found.source})
        meters.answers.labels(found.source).inc()
        return Response(to_json(vars(found) | {"release": release}), media_type="application/json")

    @app.post("/recommend", response_model=Answer)
    async def recommend(body: RecommendBody) -> Response:
        """The best items for a user, a history, a profile or any mix of them."""
        return reply(*await batcher.submit(body), body)

    @app.get("/recommend", response_model=Answer)
    async def recommend_for_user(query: Annotated[UserQuery, Query()]) -> Response:
        """The best items for a stored user."""
        return await recommend(RecommendBody(user_id=query.user_id, k=query.k))

    @app.post("/similar", response_model=Answer)
    async def similar(body: SimilarBody) -> Response:
        """The items nearest to an item."""
        retriever = live.retriever
        found = await batcher.run(retriever, partial(retriever.similar, **body.model_dump()))
        return reply(found, retriever.name)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """`stale` means that the store's current release could not be loaded."""
        retriever = live.retriever
        status = "stale" if live.problem else "ok"
        return {
            "status": status,
            "release": retriever.name,
            "items": len(retriever.data.items),
        }

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counters for Prometheus."""
        return Response(meters.text(live.gauges()), media_type=CONTENT_TYPE_LATEST)

    return app


def from_environment() -> FastAPI:
    """Create the app for the path in `RECSYS_RELEASE`, as each worker process does."""
    set_up_logging()
    log, token = os.environ.get("RECSYS_LOG"), os.environ.get(TOKEN, "").strip()
    return create_app(Path(os.environ["RECSYS_RELEASE"]), token, Path(log) if log else None)


def _append(log: Path, line: dict[str, Any]) -> None:
    """A line is one write to a file opened afresh, so workers and log rotation are safe."""
    try:
        with log.open("ab", buffering=0) as file:
            file.write(to_json(line) + b"\n")
    except OSError as error:
        logger.error("Cannot write to %s: %s", log, error)


async def _refusal(_: Request, error: Exception) -> Response:
    is_invalid = isinstance(error, ValidationError | RequestValidationError)
    detail = explain(error.errors()) if is_invalid else str(error)  # type: ignore[attr-defined]
    body = json.dumps({"detail": detail})
    statuses: dict[type, int] = {UnknownItem: 404, IndexUnavailable: 503}
    return Response(body, statuses.get(type(error), 422), media_type="application/json")
