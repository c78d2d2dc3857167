"""`import`."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, plain, print_json

commands = typer.Typer()


@commands.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(help="OpenClaw's, HagiCode's or a folder-per-agent team.")
    ],
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Write a team folder from another tool's files."""
    from gateway.importers.importing import import_team
    from gateway.team.folder import Folder

    report = import_team(path, Folder.find(directory))
    if as_json:
        print_json(report.as_json())
    else:
        typer.echo(plain(report.as_text()), nl=False)
