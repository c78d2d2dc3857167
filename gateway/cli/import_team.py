"""`import`."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, plain, print_json

commands = typer.Typer()


@commands.command("import")
def import_(
    path: Annotated[Path, typer.Argument(help="The other tool's file or folder.")],
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Write a team folder from OpenClaw's, HagiCode's or folder-per-agent files."""
    from gateway.importers import import_team
    from gateway.team.folder import Folder

    report = import_team(path, Folder.find(directory))
    if as_json:
        print_json(report.as_json())
    else:
        typer.echo(plain(report.as_text()), nl=False)
