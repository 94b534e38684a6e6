"""The routes. None of them changes anything: releases arrive through the store."""

import asyncio
import json
import os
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

from recsys.common.errors import QueryError, UnknownItem
from recsys.common.logs import set_up_logging
from recsys.common.version import VERSION
from recsys.retrieval.requests import Recommendation, explain
from recsys.serving.batcher import Batcher
from recsys.serving.guard import Guard, Meters
from recsys.serving.live import Live
from recsys.serving.schemas import MAX_K, Answer, RecommendBody, SimilarBody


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


def create_app(path: Path) -> FastAPI:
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
    app.add_middleware(Guard, meters=meters)
    for kind in (QueryError, ValidationError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)

    def reply(found: Recommendation, release: str) -> Response:
        meters.answers.labels(found.source).inc()
        return Response(to_json(vars(found) | {"release": release}), media_type="application/json")

    @app.post("/recommend", response_model=Answer)
    async def recommend(body: RecommendBody) -> Response:
        """The best items for a user, a history, a profile or any mix of them."""
        return reply(*await batcher.submit(body))

    @app.get("/recommend", response_model=Answer)
    async def recommend_for_user(
        user_id: str | None = None, k: Annotated[int, Query(gt=0, le=MAX_K)] = 10
    ) -> Response:
        """The best items for a stored user."""
        return await recommend(RecommendBody(user_id=user_id, k=k))

    @app.post("/similar", response_model=Answer)
    async def similar(body: SimilarBody) -> Response:
        """The items nearest to an item."""
        retriever = live.retriever
        return reply(retriever.similar(**body.model_dump()), retriever.name)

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
        return Response(meters.text(), media_type=CONTENT_TYPE_LATEST)

    return app


def from_environment() -> FastAPI:
    """Create the app for the path in `RECSYS_RELEASE`, as each worker process does."""
    set_up_logging()
    return create_app(Path(os.environ["RECSYS_RELEASE"]))


async def _refusal(_: Request, error: Exception) -> Response:
    is_invalid = isinstance(error, ValidationError | RequestValidationError)
    detail = explain(error.errors()) if is_invalid else str(error)  # type: ignore[attr-defined]
    body = json.dumps({"detail": detail})
    return Response(
        body, 404 if isinstance(error, UnknownItem) else 422, media_type="application/json"
    )
