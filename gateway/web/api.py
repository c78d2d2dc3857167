"""Builds the HTTP interface from the capabilities' routes, and holds what those share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Protocol, Self, TypeVar

from fastapi import FastAPI, HTTPException, Path, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.types import Receive, Scope, Send

from crewgate.json_reader import well_formed
from gateway.core.accounts import Accounts
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam
from gateway.web import errors
from gateway.web.dependencies import CLOSED_BY_DEFAULT
from gateway.web.guard import Guard
from store.engine import Store
from store.sql import LAST_ID

T = TypeVar("T")


Before = Annotated[int, Query(ge=0, le=LAST_ID, description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=200)]
Skip = Annotated[int, Query(ge=0)]
RowId = Annotated[int, Path(ge=0, le=LAST_ID)]


class JsonBody(BaseModel):
    """The base of every request body: FastAPI parses them itself, not with `read_json`."""

    @model_validator(mode="before")
    @classmethod
    def _well_formed(cls, given: Any) -> Any:
        return well_formed(given)


class Body(JsonBody):
    """What a caller sends. A misspelt field is refused, and so is what JSON cannot hold."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


R = TypeVar("R", bound=_HasId)


class Page(BaseModel, Generic[T]):
    items: list[T] = Field(description="Newest first.")
    next: int | None = Field(description="Pass it as `before` for older items.")

    @classmethod
    def of(cls, rows: Sequence[R], limit: int, item: Callable[[R], T]) -> Self:
        """From up to `limit + 1` rows: one more shows that there is another page."""
        more = len(rows) > limit
        return cls(items=[*map(item, rows[:limit])], next=rows[limit - 1].id if more else None)


async def body_chunks(request: Request, most: int) -> AsyncIterator[bytes]:
    too_large, size = HTTPException(413, f"the body is larger than {most} bytes"), 0
    if int(request.headers.get("content-length") or 0) > most:
        raise too_large
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most:
            raise too_large
        yield chunk


async def read_body(request: Request, most: int) -> bytes:
    return b"".join([chunk async for chunk in body_chunks(request, most)])


@dataclass
class _Console:
    """Answers what no API route does. Its first visitor has it loaded, on a thread."""

    api: FastAPI
    capabilities: Sequence[Capability]
    loading: asyncio.Future[FastAPI] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.loading = self.loading or asyncio.ensure_future(asyncio.to_thread(self._load))
        console = await asyncio.shield(self.loading)
        await console(scope, receive, send)

    def _load(self) -> FastAPI:
        from gateway.web.console import build_console

        return build_console(self.api, self.capabilities)


def build_api(capabilities: Sequence[Capability], parts: Mapping[type, Any], token: str) -> FastAPI:
    """`parts` holds, by type, what routes ask for through `dependencies`."""
    app = FastAPI(title="crewgate", version="1", openapi_url=None)
    app.state.parts = parts
    for kind in errors.EXPLAINED:
        app.add_exception_handler(kind, errors.answer)
    open_routers = [router for each in capabilities for router in each.open_routes()]
    for router in open_routers:
        app.include_router(router)
    for router in (router for each in capabilities for router in each.routes()):
        app.include_router(
            router,
            dependencies=CLOSED_BY_DEFAULT,
            max_body_size=errors.LARGEST_BODY,
            responses=errors.DESCRIBED,
        )
    app.router.default = _Console(app, capabilities)
    open_routes = (route for router in open_routers for route in router.routes)
    open_paths = [route.path_regex for route in open_routes if isinstance(route, APIRoute)]
    app.add_middleware(
        Guard,
        parts[Store],
        parts[Accounts],
        parts[CurrentTeam],
        parts[Changes],
        token=token,
        open_paths=open_paths,
    )
    return app
