"""`route`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from crewgate.errors import InputError
from gateway.cli.common import Dir, Json, plain, print_json, read_team, with_gateway

if TYPE_CHECKING:
    from gateway.cli.connection import Connection
    from gateway.routing_checks.explain import Probe

commands = typer.Typer()


def _probes_read() -> Iterator["Probe"]:
    from pydantic import ValidationError

    from crewgate.faults import plain_fault
    from gateway.routing_checks.explain import Probe

    for number, line in enumerate(sys.stdin.buffer, 1):
        if source := line.decode("utf-8-sig", "replace").strip():
            try:
                yield Probe.model_validate_json(source)
            except ValidationError as error:
                fault = error.errors()[0]
                keys = (*fault["loc"], *getattr(fault.get("ctx", {}).get("error"), "at", ()))
                place = ": ".join((f"line {number}", *map(str, keys)))
                raise InputError(f"{place}: {plain_fault(fault)}") from None


def _explain_each(
    directory: Path | None,
    probes: Iterable["Probe"],
    bindings_only: bool,
    show: Callable[[dict[str, Any]], None],
) -> None:
    from dataclasses import asdict

    from gateway.routing_checks.explain import ask_bindings

    async def ask(gateway: "Connection") -> None:
        for probe in probes:
            show(await gateway.post("/route", **probe.model_dump()))

    if not bindings_only:
        return with_gateway(directory, ask)
    team = read_team(directory)  # the files are enough
    for probe in probes:
        show(asdict(ask_bindings(team, probe)))
    return None


def _print_line(found: dict[str, Any]) -> None:
    who = ", ".join(found["agents"]) or "nobody"
    typer.echo(plain(f"{who} ({found['tier']}): {found['why']}"))


@commands.command()
def route(
    message: Annotated[str, typer.Argument(help="The message's text.")] = "",
    channel: str = "local",
    account: Annotated[str, typer.Option(help="Default: the channel's first.")] = "",
    kind: Literal["direct", "group"] = "direct",
    peer: Annotated[str, typer.Option(help="The person, group or <chat>:topic:<id>.")] = "",
    parent: Annotated[str, typer.Option(help="A topic's chat.")] = "",
    guild: str = "",
    team: str = "",
    roles: Annotated[list[str] | None, typer.Option("--role", "--roles", help="As a,b.")] = None,
    sender: Annotated[str, typer.Option(help="An id, or a name in `people`.")] = "",
    mentions_bot: Annotated[
        bool, typer.Option("--mentions-bot", help="The message mentions this account's bot.")
    ] = False,
    bindings_only: Annotated[
        bool,
        typer.Option("--bindings-only", help="Take the sender as heard, and the bot as addressed."),
    ] = False,
    text: Annotated[str, typer.Option(help="The same as MESSAGE.")] = "",
    batch: Annotated[
        bool, typer.Option("--batch", help="Read JSON lines with these keys; print JSON lines.")
    ] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Explain where a message would go. Nothing is kept or sent."""
    from channels import channel_names
    from crewgate.message import LOCAL
    from crewgate.schema import nearest
    from gateway.routing_checks.explain import Probe

    if batch:
        return _explain_each(directory, _probes_read(), bindings_only, print_json)
    if channel != LOCAL and channel not in (known := channel_names()):
        raise InputError(f"--channel: unknown channel. {nearest(channel, known)}")
    roles = [role.strip() for each in roles or () for role in each.split(",")]
    where = {"channel": channel, "account": account, "kind": kind, "peer": peer}
    within = {"parent": parent, "guild": guild, "team": team, "roles": roles}
    said = {"sender": sender, "text": message or text, "mentions_bot": mentions_bot}
    probe = Probe.model_validate(where | within | said)
    return _explain_each(directory, [probe], bindings_only, print_json if as_json else _print_line)
