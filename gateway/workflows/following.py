"""What the commands about runs share: finding one, following it, and printing its outcome."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import typer

from crewgate.errors import InputError
from gateway.cli.common import path_of, plain, print_json

if TYPE_CHECKING:
    from gateway.cli.connection import Connection

Run = dict[str, Any]


async def follow(gateway: "Connection", run: Run) -> Run:
    """Show steps as they change, until the run ends. Without a server, also until it needs a person:
    we hold the folder's lock, so nobody could answer."""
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
            lines.append(how_to_go_on(run))
        for line in (each for each in lines if each not in shown):
            typer.echo(plain(line), err=True)
        shown.update(lines)
        if run["state"] != "working":
            if run["state"] != "waiting" or gateway.is_own:
                return run
            await asyncio.sleep(0.5)
        run = await gateway.get(path_of("runs", run["id"]), wait=30, since=run["updated_at"])


def how_to_go_on(run: Run) -> str:
    if not run["questions"]:
        return (
            f"Run {run['id']} is paused. Refill it with `crewgate workflow retry {run['id']}`, "
            "or start its agent if that is stopped."
        )
    question = run["questions"][0]
    number, choices = question["id"], question["choices"]
    if "APPROVED" in choices:
        ways = [f"approve {number}", f"reject {number}"]
    else:
        ways = [f"answer {number} {shlex.quote(each)}" for each in choices or ["TEXT"]]
    how = " or ".join(f"`crewgate {way}`" for way in ways)
    more = {
        "revise {}": "REVISE" in question["choices"],
        "ask {} TEXT": question["choices"],
        "questions {}": question["is_shortened"],
    }
    also = ", ".join(f"`crewgate {way.format(question['id'])}`" for way in more if more[way])
    return f"Run {run['id']} is waiting for a person: {how}." + (f" Also: {also}." if also else "")


def print_outcome(run: Run, as_json: bool) -> None:
    failed = run["state"] in ("failed", "stopped")
    if as_json:
        print_json(run)
    elif failed:
        typer.echo(plain(f"Run {run['id']} {run['state']}: {run['result']}"), err=True)
    elif run["result"]:
        typer.echo(plain(run["result"]))
    if failed:
        raise typer.Exit(1)


async def run_path(gateway: "Connection", run: str) -> str:
    """Of the run with this id, a workflow's last run, or a project."""
    if latest := (await gateway.get("/runs", workflow=run, limit=1))["items"]:
        return path_of("runs", latest[0]["id"])
    with suppress(InputError):
        run = (await gateway.get(path_of("projects", run)))["id"]
    return path_of("runs", run)
