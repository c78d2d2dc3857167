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
    written = write_team(folder, team, language)
    typer.echo(f"Wrote the {team} team to {folder.path}, on {written.model}.")
    if not written.capped:
        typer.echo(
            "Its price is not known, so nothing caps what it spends. In crewgate.yaml, add it to "
            "`prices` and uncomment the `budget` lines."
        )
    chat, serve = command_line(folder, "chat"), command_line(folder, "serve")
    typer.echo(f"Try it with `{chat}`, or run it with `{serve}`.")
