"""The routes. None of them changes anything: releases arrive through the store."""

import asyncio
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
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
from recsys.retrieval.requests import Recommendation, first_problem
from recsys.retrieval.scorers import MODEL, SIMILAR, TOGETHER
from recsys.serving.access import TOKEN
from recsys.serving.arms import Arms
from recsys.serving.guard import Guard, Meters
from recsys.serving.schemas import Answer, RecommendBody, SimilarBody, TogetherBody, UserQuery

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


def create_app(arms: Arms, token: str = "", log: Path | None = None) -> FastAPI:
    """Return the service of these releases."""
    meters = Meters()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        following = [asyncio.create_task(live.follow()) for live in arms.lives]
        yield
        for task in following:
            task.cancel()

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
        return reply(*await arms.ask(MODEL, body, body.user_id), body)

    @app.get("/recommend", response_model=Answer)
    async def recommend_for_user(query: Annotated[UserQuery, Query()]) -> Response:
        """The best items for a stored user."""
        return await recommend(RecommendBody(**query.model_dump()))

    @app.post("/similar", response_model=Answer)
    async def similar(body: SimilarBody) -> Response:
        """The items nearest to an item."""
        return reply(*await arms.ask(SIMILAR, body.about([body.item_id]), body.user_id))

    @app.post("/together", response_model=Answer)
    async def together(body: TogetherBody) -> Response:
        """The items that go with a basket."""
        return reply(*await arms.ask(TOGETHER, body.about(body.items), body.user_id))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """`stale` means that the store's current release could not be loaded."""
        served, *others = arms.lives
        return {
            "status": "stale" if any(live.problem for live in arms.lives) else "ok",
            "release": served.retriever.name,
            "items": len(served.retriever.data.items),
        } | ({"challenger": others[0].name} if others else {})

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counters for Prometheus."""
        gauges = arms.lives[0].gauges()
        return Response(meters.text(gauges), media_type=CONTENT_TYPE_LATEST)

    return app


def from_environment() -> FastAPI:
    """Create the app for the path in `RECSYS_RELEASE`, as each worker process does."""
    set_up_logging()
    log, token = os.environ.get("RECSYS_LOG"), os.environ.get(TOKEN, "").strip()
    challenger, share = os.environ.get("RECSYS_CHALLENGER"), os.environ.get("RECSYS_SHARE", 0.5)
    arms = Arms(
        Path(os.environ["RECSYS_RELEASE"]), Path(challenger) if challenger else None, float(share)
    )
    return create_app(arms, token, Path(log) if log else None)


def _append(log: Path, line: dict[str, Any]) -> None:
    """A line is one write to a file opened afresh, so workers and log rotation are safe."""
    try:
        with log.open("ab", buffering=0) as file:
            file.write(to_json(line) + b"\n")
    except OSError as error:
        logger.error("Cannot write to %s: %s", log, error)


async def _refusal(_: Request, error: Exception) -> Response:
    is_invalid = isinstance(error, ValidationError | RequestValidationError)
    detail = first_problem(error.errors()) if is_invalid else str(error)  # type: ignore[attr-defined]
    body = json.dumps({"detail": detail})
    statuses: dict[type, int] = {UnknownItem: 404, IndexUnavailable: 503}
    return Response(body, statuses.get(type(error), 422), media_type="application/json")
