"""`init`."""

from typing import Annotated

import typer

from crewgate.phrases import Language
from gateway.cli.common import Dir

commands = typer.Typer()


@commands.command()
def init(
    team: Annotated[
        str,
        typer.Option(
            help="starter, dev-team, ci-monitor, assistants, research, content or studio."
        ),
    ] = "starter",
    language: Language = "en",
    directory: Dir = None,
) -> None:
    """Write a team folder from a template."""
    from gateway.team.folder import Folder
    from gateway.team.starter import command_line, write_team

    folder = Folder.find(directory)
    typer.echo(write_team(folder, team, language))
    chat, serve = command_line(folder, "chat"), command_line(folder, "serve")
    typer.echo(f"Try it with `{chat}`, or run it with `{serve}`.")
