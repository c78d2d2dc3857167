"""`chat`."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from crewgate.errors import InputError
from gateway.cli.common import Dir, Json, plain, print_json, with_gateway

if TYPE_CHECKING:
    from gateway.cli.connection import Connection

commands = typer.Typer()

_NOT_TEXT = "The message is not UTF-8 text."


async def print_request(gateway: "Connection", request: str, after: int, as_json: bool) -> str:
    """Print its posts as they come, and return its state. Ctrl-C stops it."""
    import asyncio

    state = "working"
    try:
        async for progress in gateway.follow(request, after):
            state = progress["state"]
            for post in progress["messages"]:
                if as_json:
                    print_json(post | {"request": request})
                elif post["role"] in ("agent", "notice"):
                    name = typer.style(plain(post["name"] or "crewgate") + ":", bold=True)
                    typer.echo(f"{name} {plain(post['text'])}\n")
    except asyncio.CancelledError:
        await gateway.post(f"/requests/{request}/stop")
        raise
    return state


async def _read_line(prompt: str) -> str | None:
    """On a daemon thread, so that Ctrl-C need not wait for the line."""
    import asyncio
    import threading
    from concurrent.futures import Future

    line: Future[str | None] = Future()

    def read() -> None:
        try:
            line.set_result(input(prompt))
        except EOFError:
            line.set_result(None)
        except UnicodeDecodeError:
            line.set_exception(InputError(_NOT_TEXT))

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)


@commands.command()
def chat(
    message: Annotated[str | None, typer.Argument(help="Without it, reads line by line.")] = None,
    agent: Annotated[str | None, typer.Option(help="Talk to this agent alone.")] = None,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Talk to the team, with or without a running server."""
    from gateway.team.folder import Folder

    folder = Folder.find(directory)
    if not (folder.config_file.exists() or folder.variables().get("CREWGATE_URL")):
        from gateway.team.starter import write_team

        typer.echo(write_team(folder), err=True)

    async def say(gateway: "Connection", text: str) -> bool:
        if re.search("[\\ud800-\\udfff]", text):  # how Python passes on bytes that are not text
            raise InputError(_NOT_TEXT)
        accepted = await gateway.post("/chat", text=text, agent=agent)
        state = await print_request(gateway, accepted["request"], accepted["message"], as_json)
        return state != "failed"

    async def talk(gateway: "Connection") -> bool:
        if message is not None:
            return await say(gateway, message)
        ok = True
        while (line := await _read_line("> " if sys.stdin.isatty() else "")) is not None:
            ok &= not line.strip() or await say(gateway, line)
        return ok

    if not with_gateway(directory, talk):
        raise typer.Exit(1)
