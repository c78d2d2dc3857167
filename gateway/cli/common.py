"""What the commands share: options, output, and the way to the gateway."""

import json
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import quote

import typer

if TYPE_CHECKING:
    from gateway.cli.connection import Connection, OwnGateway
    from gateway.team.loading import Team

T = TypeVar("T")

Dir = Annotated[
    Path | None,
    typer.Option("--dir", help="The team folder. Default: $CREWGATE_DIR, here, or ~/.crewgate."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# How a command that finds no server opens a gateway. `gateway/main.py` sets it for each run.
OWN_GATEWAY: ContextVar["OwnGateway"] = ContextVar("own gateway")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_team(directory: Path | None) -> "Team":
    """Its crewgate.yaml and personas. `check` reads the other files."""
    from gateway.team.folder import Folder
    from gateway.team.loading import load_agents

    return load_agents(Folder.find(directory))


def with_gateway(directory: Path | None, use: Callable[["Connection"], Awaitable[T]]) -> T:
    """Use the folder's running server, or a gateway of our own if there is none."""
    import asyncio

    from gateway.cli.connection import connect
    from gateway.team.folder import Folder

    async def run() -> T:
        async with connect(Folder.find(directory), OWN_GATEWAY.get()) as connection:
            return await use(connection)

    return asyncio.run(run())


def path_of(*parts: str) -> str:
    """An API path, of parts that a user typed."""
    return "".join(f"/{quote(part, safe='').replace('.', '%2E')}" for part in parts)


def plain(text: object) -> str:
    """Text from a chat or a model must not drive the terminal."""
    return _CONTROL.sub("", str(text))


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, ensure_ascii=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len

    lines = [[re.sub(r"[\n\t]", " ", plain(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, strict=True)
        typer.echo(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip()
        )


def when(moment: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else ""


def one_line(text: str) -> str:
    return " ".join(text.split())[:70]


async def all_of(gateway: "Connection", path: str, cursor: str) -> list[dict[str, Any]]:
    pages = [await gateway.get(path, limit=200)]
    while pages[-1]["next"]:
        pages.append(await gateway.get(path, limit=200, **{cursor: pages[-1]["next"]}))
    return [item for page in pages for item in page["items"]]
