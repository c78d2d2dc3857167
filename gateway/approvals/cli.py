"""`questions`, `approve`, `reject` and `answer`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crewgate.errors import InputError
from gateway.chat.cli import print_request
from gateway.cli.common import (
    Dir,
    Json,
    all_of,
    one_line,
    path_of,
    print_json,
    print_table,
    when,
    with_gateway,
)
from gateway.workflows.following import follow, print_outcome, run_path

if TYPE_CHECKING:
    from gateway.cli.connection import Connection

commands = typer.Typer()

Number = Annotated[str, typer.Argument(help="As `questions` shows it, or its run or project.")]
Reasons = Annotated[str, typer.Argument(help="Passed on with the decision.")]


@commands.command()
def questions(directory: Dir = None, as_json: Json = False) -> None:
    """Show the approvals and questions that wait for a person."""
    found = with_gateway(directory, lambda gateway: all_of(gateway, "/questions", "after"))
    if as_json:
        return print_json(found)
    rows = [(q["id"], when(q["created_at"]), q["room"], one_line(q["text"])) for q in found]
    if not rows:
        return typer.echo("Nothing is waiting for a person.")
    return print_table(("NUMBER", "ASKED", "CHAT", "QUESTION"), rows)


def _answer(directory: Path | None, which: str, choice: str | None, text: str) -> None:
    async def settle(gateway: "Connection") -> None:
        if which.isdecimal() and len(which) < 12:
            question = await gateway.get(path_of("questions", which))
        elif len(asked := (await gateway.get(await run_path(gateway, which)))["questions"]) == 1:
            question = asked[0]
        else:
            raise InputError(f"That run has {len(asked)} open questions; see `crewgate questions`.")
        said = (await gateway.get(path_of("requests", question["request"], "progress")))["messages"]
        await gateway.post(f"/questions/{question['id']}/answer", choice=choice, text=text)
        typer.echo(f"Answered question {question['id']}.", err=True)
        if not gateway.is_own:
            return
        if question["project"].startswith("run:"):  # nobody else is there to carry the work on
            run = await gateway.get(path_of("runs", question["project"].removeprefix("run:")))
            if (run := await follow(gateway, run))["state"] == "stopped":  # as they asked
                typer.echo(f"Run {run['id']} has ended.", err=True)
            else:
                print_outcome(run, as_json=False)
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
