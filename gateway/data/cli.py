"""`backup`, `restore` and `copy-data`."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, plain, print_json, with_gateway

commands = typer.Typer()

Force = Annotated[bool, typer.Option("--force", help="Replace what is there.")]


@commands.command()
def backup(
    file: Annotated[
        Path, typer.Argument(help="The .tar.gz to write, or a folder for one named by the time.")
    ] = Path(),
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Save the database and the team folder. The gateway may be running."""
    import time

    from crewgate.errors import InputError
    from gateway.data import backups
    from gateway.team.folder import Folder

    if file.is_dir():
        file /= backups.NAME.format(time.strftime("%Y%m%d-%H%M%S"))
    if not file.parent.is_dir():
        raise InputError(f"The folder {file.parent} does not exist.")
    file = file.resolve()
    for name in backups.back_up(Folder.find(directory), file):
        typer.echo(f"warning: {plain(name)} cannot be read, and was left out", err=True)
    if as_json:
        return print_json({"file": str(file), "bytes": file.stat().st_size})
    return typer.echo(f"Wrote {file}. It holds the team's secrets, so keep it safe.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    force: Force = False,
    directory: Dir = None,
) -> None:
    """Put a backup's database and files back. The gateway may be running."""
    import asyncio

    from gateway.cli.connection import server_url
    from gateway.data import backups
    from gateway.team.folder import Folder

    folder = Folder.find(directory)
    rows, kept_env = backups.restore(folder, file, force=force)
    typer.echo(f"Restored {rows} rows and the team's files to {folder.path}.")
    if kept_env:
        typer.echo(
            "Kept the folder's own .env, since it differs from the backup's in its database."
        )
        if (spare := folder.state / backups.SPARE_ENV).exists():
            typer.echo(f"Copy the keys that you need from {spare}.")
    if asyncio.run(server_url(folder)):
        with_gateway(directory, lambda gateway: gateway.post("/restored"))


@commands.command("copy-data")
def copy_data(
    to: Annotated[str, typer.Option(help="A PostgreSQL URL. Default: CREWGATE_DATABASE_URL.")] = "",
    force: Force = False,
    directory: Dir = None,
) -> None:
    """Copy the team's SQLite database into PostgreSQL. Stop the gateway first."""
    from gateway.data import backups
    from gateway.team.folder import Folder
    from gateway.team.settings import ProcessSettings

    folder = Folder.find(directory)
    folder.require_team()
    url = to or ProcessSettings.of(folder).database(folder)
    rows = backups.copy_to_postgres(folder, url, force=force)
    typer.echo(f"Copied {rows} rows. With CREWGATE_DATABASE_URL set, `serve` now uses them.")
