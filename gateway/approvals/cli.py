"""`questions`, and the commands that answer one or ask about it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crewgate.errors import InputError
from gateway.chat.cli import print_request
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
from gateway.workflows.following import follow, print_outcome, run_path

if TYPE_CHECKING:
    from gateway.cli.connection import Connection

commands = typer.Typer()

Number = Annotated[str, typer.Argument(help="As `questions` shows it, or its run or project.")]
Reasons = Annotated[str, typer.Argument(help="Passed on with the decision.")]


@commands.command()
def questions(
    question: Annotated[str | None, typer.Argument(help="Show all of this one.")] = None,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Show the approvals and questions that wait for a person."""
    if question:
        one = with_gateway(directory, lambda gateway: _find(gateway, question))
        return print_json(one) if as_json else typer.echo(plain(one["whole"]))
    found = with_gateway(directory, lambda gateway: all_of(gateway, "/questions", "after"))
    if as_json:
        return print_json(found)
    rows = [(q["id"], when(q["created_at"]), q["room"], one_line(q["text"])) for q in found]
    if not rows:
        return typer.echo("Nothing is waiting for a person.")
    print_table(("NUMBER", "ASKED", "CHAT", "QUESTION"), rows)
    return typer.echo("\n`crewgate questions NUMBER` shows all of one.", err=True)


async def _find(gateway: "Connection", which: str) -> Any:
    if not (which.isdecimal() and len(which) < 12):
        asked = (await gateway.get(await run_path(gateway, which)))["questions"]
        if len(asked) != 1:
            raise InputError(f"That run has {len(asked)} open questions; see `crewgate questions`.")
        which = str(asked[0]["id"])
    return await gateway.get(path_of("questions", which))


def _answer(directory: Path | None, which: str, choice: str | None, text: str) -> None:
    async def settle(gateway: "Connection") -> None:
        question = await _find(gateway, which)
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
def revise(question: Number, reasons: Reasons = "", directory: Dir = None) -> None:
    """Send a step's work back. Without reasons, it asks what should change."""
    _answer(
        directory,
        question,
        "REVISE",
        reasons.strip() or typer.prompt("What should change?", prompt_suffix=" "),
    )


@commands.command()
def ask(question: Number, text: str, directory: Dir = None) -> None:
    """Ask the agent about an approval, which stays open."""

    async def discuss(gateway: "Connection") -> str:
        number = (await _find(gateway, question))["id"]
        said = await gateway.post("/chat", text=f"/ask {number} {text}", chat=f"approval-{number}")
        return await print_request(gateway, said["request"], said["message"], as_json=False)

    if with_gateway(directory, discuss) == "failed":
        raise typer.Exit(1)


@commands.command()
def answer(question: Number, text: str, directory: Dir = None) -> None:
    """Answer an agent's question, or give another verdict, as in "REVISE: shorter"."""
    _answer(directory, question, None, text)
