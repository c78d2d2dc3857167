"""`workflow`, `project`, and `questions`, `approve`, `reject` and `answer`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from gateway.cli.common import Dir, Json, plain, print_json, print_table, with_gateway

if TYPE_CHECKING:
    from gateway.connection import Connection

commands = typer.Typer()
workflow = typer.Typer(help="Run workflows and follow their runs.", no_args_is_help=True)
project = typer.Typer(help="Show project boards.", no_args_is_help=True)
commands.add_typer(workflow, name="workflow")
commands.add_typer(project, name="project")

Run = dict[str, Any]
RunId = Annotated[str, typer.Argument(help="As `workflow status` or `project list` shows it.")]
Number = Annotated[str, typer.Argument(help="As `questions` shows it, or the id of its run.")]
Reasons = Annotated[str, typer.Argument(help="Passed on with the decision.")]


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _when(moment: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment)) if moment else ""


def _line(text: str, most: int = 70) -> str:
    return " ".join(text.split())[:most]


async def _all_of(gateway: "Connection", path: str, cursor: str) -> list[dict[str, Any]]:
    pages = [await gateway.get(path, limit=200)]
    while pages[-1]["next"]:
        pages.append(await gateway.get(path, limit=200, **{cursor: pages[-1]["next"]}))
    return [item for page in pages for item in page["items"]]


async def _follow(gateway: "Connection", run: Run, patient: bool) -> Run:
    """Show steps as they change, until the run ends or, unless `patient`, needs a person."""
    import asyncio

    shown: set[str] = set()
    while True:
        lines = [
            f"{step['id']}: {step['status']}" + f" (round {step['round']})" * (step["round"] > 1)
            for step in run["steps"]
            if step["round"]
        ]
        lines += [f"\nQuestion {each['id']}: {each['text']}\n" for each in run["questions"]]
        if run["state"] == "waiting":
            lines.append(_how_to_go_on(run))
        for line in (each for each in lines if each not in shown):
            typer.echo(plain(line), err=True)
        shown.update(lines)
        if run["state"] != "working":
            if run["state"] != "waiting" or not patient:
                return run
            await asyncio.sleep(0.5)
        run = await gateway.get(_path("runs", run["id"]), wait=30, since=run["updated_at"])


def _how_to_go_on(run: Run) -> str:
    if not run["questions"]:
        return f"Run {run['id']} is paused. Go on with `crewgate workflow retry {run['id']}`."
    question = run["questions"][0]
    ways = ("approve {}", "reject {}") if question["choices"] else ("answer {} TEXT",)
    how = " or ".join(f"`crewgate {way.format(question['id'])}`" for way in ways)
    return f"Run {run['id']} is waiting for a person: {how}."


def _start_and_follow(directory: Path | None, as_json: bool, path: str, **body: Any) -> None:
    import asyncio

    async def start(gateway: "Connection") -> Run:
        run = await gateway.post(path, **body)
        typer.echo(f"Run {run['id']}", err=True)
        try:
            return await _follow(gateway, run, patient=_has_server(directory))
        except asyncio.CancelledError:
            typer.echo(f"\nRun {run['id']} goes on in the server, now or once one runs.", err=True)
            raise

    _print_outcome(with_gateway(directory, start), as_json)


def _has_server(directory: Path | None) -> bool:
    """Without one, we hold the folder's lock, and nobody could answer while we wait."""
    from gateway.team.folder import Folder

    return Folder.find(directory).url_file.is_file()


def _print_outcome(run: Run, as_json: bool) -> None:
    failed = run["state"] in ("failed", "stopped")
    if as_json:
        print_json(run)
    elif failed:
        typer.echo(plain(f"Run {run['id']} {run['state']}: {run['result']}"), err=True)
    elif run["result"]:
        typer.echo(plain(run["result"]))
    if failed:
        raise typer.Exit(1)


def _print_run(run: Run, as_json: bool) -> None:
    if as_json:
        return print_json(run)
    typer.echo(plain(f"{run['title']} ({run['id']}): {run['state']}\n"))
    rows = [
        (
            step["id"],
            ", ".join(step["agents"]) or f"({step['kind']})",
            step["status"],
            ", ".join(step["blocked_by"]),
            _line(step["error"] or step["output"]),
        )
        for step in run["steps"]
    ]
    print_table(("STEP", "OWNER", "STATUS", "BLOCKED BY", "OUTCOME"), rows)
    return typer.echo(f"\n{_how_to_go_on(run)}") if run["state"] == "waiting" else None


def _print_runs(runs: list[Run], as_json: bool, if_none: str) -> None:
    if as_json:
        return print_json(runs)
    rows = [
        (r["id"], r["name"], r["state"], f"{r['done']}/{r['total']}", _when(r["created_at"]))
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
    _start_and_follow(directory, as_json, _path("workflows", name, "runs"), input=text)


@workflow.command("list")
def list_workflows(directory: Dir = None, as_json: Json = False) -> None:
    """Show the workflow files and what starts each."""
    found = with_gateway(directory, lambda gateway: gateway.get("/workflows"))
    if as_json:
        return print_json(found)
    rows = [(w["name"], w["title"], w["steps"], w["trigger"], _when(w["next_run"])) for w in found]
    if not rows:
        return typer.echo("There are no files in workflows/.")
    return print_table(("NAME", "TITLE", "STEPS", "TRIGGER", "NEXT RUN"), rows)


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
        return await gateway.get(await _run_path(gateway, run))

    return _print_run(with_gateway(directory, show), as_json)


async def _run_path(gateway: "Connection", run: str) -> str:
    latest = (await gateway.get("/runs", workflow=run, limit=1))["items"]
    return _path("runs", latest[0]["id"] if latest else run)


@workflow.command()
def cancel(run: RunId, directory: Dir = None) -> None:
    """Stop a run or a project, and all its steps."""

    async def stop(gateway: "Connection") -> Any:
        return await gateway.post(f"{await _run_path(gateway, run)}/cancel")

    typer.echo(f"Stopped run {with_gateway(directory, stop)['id']}.")


@workflow.command()
def retry(
    run: RunId,
    step: Annotated[str | None, typer.Option(help="Do this step, and what follows, again.")] = None,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Go on with a run or project that failed, was stopped or is paused."""
    _start_and_follow(directory, as_json, _path("runs", run, "retry"), step=step)


@project.command("list")
def list_projects(directory: Dir = None, as_json: Json = False) -> None:
    """Show the projects, newest first."""
    found = with_gateway(directory, lambda gateway: _all_of(gateway, "/projects", "before"))
    _print_runs(found, as_json, "There are no projects.")


@project.command()
def show(name: str, directory: Dir = None, as_json: Json = False) -> None:
    """Show a project's board."""
    _print_run(with_gateway(directory, lambda g: g.get(_path("projects", name))), as_json)


@commands.command()
def questions(directory: Dir = None, as_json: Json = False) -> None:
    """Show the approvals and questions that wait for a person."""
    found = with_gateway(directory, lambda gateway: _all_of(gateway, "/questions", "after"))
    if as_json:
        return print_json(found)
    rows = [(q["id"], _when(q["created_at"]), q["room"], _line(q["text"])) for q in found]
    if not rows:
        return typer.echo("Nothing is waiting for a person.")
    return print_table(("NUMBER", "ASKED", "CHAT", "QUESTION"), rows)


def _answer(directory: Path | None, which: str, choice: str | None, text: str) -> None:
    from crewgate.errors import InputError
    from gateway.cli.chat import print_request

    async def settle(gateway: "Connection") -> None:
        if which.isdecimal() and len(which) < 12:
            question = await gateway.get(_path("questions", which))
        elif len(asked := (await gateway.get(await _run_path(gateway, which)))["questions"]) == 1:
            question = asked[0]
        else:
            raise InputError(f"That run has {len(asked)} open questions; see `crewgate questions`.")
        said = (await gateway.get(_path("requests", question["request"], "progress")))["messages"]
        await gateway.post(f"/questions/{question['id']}/answer", choice=choice, text=text)
        typer.echo(f"Answered question {question['id']}.", err=True)
        if _has_server(directory):
            return
        if question["project"].startswith("run:"):  # nobody else is there to carry the work on
            run = await gateway.get(_path("runs", question["project"].removeprefix("run:")))
            if (run := await _follow(gateway, run, patient=False))["state"] != "stopped":
                _print_outcome(run, as_json=False)
        else:
            await print_request(gateway, question["request"], said[-1]["id"], as_json=False)

    with_gateway(directory, settle)


@commands.command()
def approve(question: Number, reasons: Reasons = "", directory: Dir = None) -> None:
    """Approve a step or a tool call."""
    _answer(directory, question, "APPROVED", reasons)


@commands.command()
def reject(question: Number, reasons: Reasons = "", directory: Dir = None) -> None:
    """Refuse a step or a tool call."""
    _answer(directory, question, "REJECTED", reasons)


@commands.command()
def answer(question: Number, text: str, directory: Dir = None) -> None:
    """Answer an agent's question, or give another verdict, as in "REVISE: shorter"."""
    _answer(directory, question, None, text)
