"""`serve`."""

from typing import Annotated, Literal

import typer

from gateway.cli.common import Dir

commands = typer.Typer()


@commands.command()
def serve(
    directory: Dir = None,
    role: Annotated[
        Literal["all", "ingress", "worker"],
        typer.Option(help="In a cluster: only take messages in, or only run tasks and send."),
    ] = "all",
) -> None:
    """Run the gateway. Writes the starter team if the folder has none."""
    import asyncio
    import gc
    import signal
    import sys

    gc.disable()  # starting makes many objects and little garbage

    from crewgate.errors import InputError
    from gateway.app import CAPABILITIES
    from gateway.observability.logs import set_up_logging
    from gateway.server import serving
    from gateway.startup.greeting import STOPPING, greeting
    from gateway.team.folder import Folder
    from gateway.team.starter import write_team

    folder = Folder.find(directory)
    if not folder.config_file.exists():
        try:
            typer.echo(write_team(folder))
        except InputError:
            if not folder.config_file.exists():  # else a node that started with us wrote it
                raise
    set_up_logging()

    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_signal(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # a second one does not wait for the drain
            loop.call_soon_threadsafe(stop.set)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        async with serving(folder, role) as (gateway, url):
            gc.freeze()  # what is loaded by now stays, so the collector need not walk it
            gc.enable()
            typer.echo(greeting(gateway.team, url, gateway.token))
            for each in CAPABILITIES:
                for warning in each.lint(gateway.team):
                    typer.echo(f"warning: {warning}", err=True)
            await stop.wait()
            if gateway.task_dispatcher.busy:
                typer.echo(gateway.team.crew.say(STOPPING), err=True)

    if sys.platform == "win32":
        asyncio.run(run())
    else:
        import uvloop

        uvloop.run(run())
