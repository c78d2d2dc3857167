"""The `crewgate` command. Each module here exports `commands`, and imports what is slow late."""

import gc
import sys
from typing import Annotated

import typer

from crewgate import __version__
from crewgate.errors import CrewgateError, InputError
from gateway.discovery import exported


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
        if version:
            typer.echo(__version__)
            raise typer.Exit

    for commands in exported(__name__, "commands"):
        cli.add_typer(commands)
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
