"""`workflow` and `project`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import (
    Dir,
    Json,
    all_of,
    one_line,
    path_of,
    plain,
    print_json,
    print_table,
    when,
    with_gateway,
)
from gateway.workflows.following import Run, follow, how_to_go_on, print_outcome, run_path

if TYPE_CHECKING:
    from gateway.cli.connection import Connection

commands = typer.Typer()
workflow = typer.Typer(help="Run workflows and follow their runs.", no_args_is_help=True)
project = typer.Typer(help="Show project boards.", no_args_is_help=True)
commands.add_typer(workflow, name="workflow")
commands.add_typer(project, name="project")

RunId = Annotated[
    str, typer.Argument(help="A run's id, a workflow for its last run, or a project.")
]


def _start_and_follow(
    directory: Path | None, as_json: bool, begin: Callable[["Connection"], Awaitable[Run]]
) -> None:
    import asyncio

    async def start(gateway: "Connection") -> Run:
        run = await begin(gateway)
        typer.echo(f"Run {run['id']}", err=True)
        try:
            return await follow(gateway, run)
        except asyncio.CancelledError:
            typer.echo(f"\nRun {run['id']} goes on in the server, now or once one runs.", err=True)
            raise

    print_outcome(with_gateway(directory, start), as_json)


def _print_run(run: Run, as_json: bool) -> None:
    if as_json:
        return print_json(run)
    typer.echo(plain(f"{run['title']} ({run['id']}): {run['state']}\n"))
    rows = [
        (
            step["id"],
            ", ".join(step["agents"]) or f"({step['kind']})",
            step["ending"] or step["status"],
            ", ".join(step["blocked_by"]),
            one_line(step["error"] or step["output"]),
        )
        for step in run["steps"]
    ]
    print_table(("STEP", "OWNER", "STATUS", "BLOCKED BY", "OUTCOME"), rows)
    return typer.echo(f"\n{how_to_go_on(run)}") if run["state"] == "waiting" else None


def _print_runs(runs: list[Run], as_json: bool, if_none: str) -> None:
    if as_json:
        return print_json(runs)
    rows = [
        (r["id"], r["name"], r["state"], f"{r['done']}/{r['total']}", when(r["created_at"]))
        for r in runs
    ]
    headings = ("ID", "NAME", "STATE", "DONE", "STARTED")
    return print_table(headings, rows) if rows else typer.echo(if_none)


@workflow.command("run")
def run_(
    name: Annotated[str, typer.Argument(help="The stem of a file in workflows/.")],
    text: Annotated[str, typer.Option("--input", help="What ${input} stands for.")] = "",
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Start a run, follow it and print its result."""
    path = path_of("workflows", name, "runs")
    _start_and_follow(directory, as_json, lambda gateway: gateway.post(path, input=text))


@workflow.command("list")
def list_workflows(directory: Dir = None, as_json: Json = False) -> None:
    """Show the workflow files and what starts each."""
    found = with_gateway(directory, lambda gateway: gateway.get("/workflows"))
    if as_json:
        return print_json(found)
    if not found:
        return typer.echo("There are no files in workflows/.")
    rows = [
        (w["name"], w["title"], w["steps"] or "", w["trigger"] or "(out)", when(w["next_run"]))
        for w in found
    ]
    print_table(("NAME", "TITLE", "STEPS", "TRIGGER", "NEXT RUN"), rows)
    for each in found:
        if each["error"]:
            typer.echo(plain(f"\n{each['name']} is out until its file is mended:\n{each['error']}"))
    return None


@workflow.command()
def status(
    run: Annotated[str, typer.Argument(help="A run's id, or a workflow for its last run.")] = "",
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Show a run step by step, or list the latest runs."""
    if not run:
        found = with_gateway(directory, lambda gateway: gateway.get("/runs"))
        return _print_runs(found["items"], as_json, "No workflow has run yet.")

    async def show(gateway: "Connection") -> Any:
        return await gateway.get(await run_path(gateway, run))

    return _print_run(with_gateway(directory, show), as_json)


@workflow.command()
def cancel(run: RunId, directory: Dir = None) -> None:
    """Stop a run or a project, and all its steps."""

    async def stop(gateway: "Connection") -> Any:
        return await gateway.post(f"{await run_path(gateway, run)}/cancel")

    typer.echo(f"Stopped run {with_gateway(directory, stop)['id']}.")


@workflow.command()
def retry(
    run: RunId,
    step: Annotated[str | None, typer.Option(help="Do this step, and what follows, again.")] = None,
    reason: Annotated[str, typer.Option(help="Why. The agents that work again are told.")] = "",
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Go on with a run or project that failed, was stopped or is paused."""

    async def go_on(gateway: "Connection") -> Any:
        return await gateway.post(f"{await run_path(gateway, run)}/retry", step=step, reason=reason)

    _start_and_follow(directory, as_json, go_on)


@project.command("list")
def list_projects(directory: Dir = None, as_json: Json = False) -> None:
    """Show the projects, newest first."""
    found = with_gateway(directory, lambda gateway: all_of(gateway, "/projects", "before"))
    _print_runs(found, as_json, "There are no projects.")


@project.command()
def show(name: str, directory: Dir = None, as_json: Json = False) -> None:
    """Show a project's board."""
    _print_run(with_gateway(directory, lambda g: g.get(path_of("projects", name))), as_json)
