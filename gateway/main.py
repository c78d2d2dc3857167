"""The `crewgate` command. Its modules import what is slow late, so that `--help` is quick."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from crewgate import __version__
from crewgate.errors import CrewgateError, InputError
from gateway.access import cli as access
from gateway.approvals import cli as approvals
from gateway.budget import cli as budget
from gateway.chat import cli as chat
from gateway.cli.common import OWN_GATEWAY
from gateway.data import cli as data
from gateway.evals import cli as evals
from gateway.importers import cli as importers
from gateway.observability import cli as observability
from gateway.routing_checks import cli as routing_checks
from gateway.setup import connect, init
from gateway.startup import check, serve
from gateway.teammates import cli as teammates
from gateway.workflows import cli as workflows

if TYPE_CHECKING:
    import httpx2

    from gateway.team.folder import Folder

_COMMANDS = (
    teammates,
    chat,
    check,
    connect,
    budget,
    data,
    evals,
    importers,
    init,
    access,
    approvals,
    routing_checks,
    serve,
    observability,
    workflows,
)


@asynccontextmanager
async def own_gateway(folder: "Folder") -> AsyncIterator["httpx2.ASGITransport"]:
    """For a command that finds no server: the same HTTP interface, in this process."""
    import logging

    import httpx2

    from gateway.app import build_app, open_gateway
    from gateway.observability.logs import set_up_logging

    set_up_logging(logging.ERROR)
    async with open_gateway(folder) as gateway:
        yield httpx2.ASGITransport(build_app(gateway))


def build_cli() -> typer.Typer:
    cli = typer.Typer(
        help="A chat gateway for teams of AI agents.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @cli.callback(invoke_without_command=True)
    def options(
        version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    ) -> None:
        OWN_GATEWAY.set(own_gateway)
        if version:
            typer.echo(__version__)
            raise typer.Exit

    for module in _COMMANDS:
        cli.add_typer(module.commands)
    return cli


def _dir_last(arguments: list[str]) -> list[str]:
    """`--dir` is each command's option, and people also write it before the command."""
    for index, word in enumerate(arguments[:2]):
        if word == "--dir" or word.startswith("--dir="):
            end = index + (2 if word == "--dir" else 1)
            if "--" not in arguments:
                return arguments[:index] + arguments[end:] + arguments[index:end]
    return arguments


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports make many objects and no garbage
    try:
        build_cli()(_dir_last(sys.argv[1:]), prog_name="crewgate")
    except CrewgateError as error:
        typer.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if not error.filename:
            raise
        sys.exit(f"{error.filename}: {error.strerror}")
    finally:
        gc.freeze()  # or Python walks every imported object on its way out
