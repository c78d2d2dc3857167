"""`route`."""

import sys
from typing import Annotated, Literal

import typer

from crewgate.errors import InputError
from gateway.cli.common import Dir, Json, print_json, read_team

commands = typer.Typer()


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
    roles: Annotated[list[str] | None, typer.Option("--role", "--roles")] = None,
    sender: str = "",
    text: Annotated[str, typer.Option(help="The same as MESSAGE.")] = "",
    batch: Annotated[
        bool, typer.Option("--batch", help="Read JSON lines with these keys; print JSON lines.")
    ] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Explain where a message would go."""
    from dataclasses import asdict

    from pydantic import ValidationError

    from gateway.insight.explain import Probe, explain

    loaded = read_team(directory)
    if not batch:
        where = {"channel": channel, "account": account, "kind": kind, "peer": peer}
        within = {"parent": parent, "guild": guild, "team": team, "roles": roles}
        probe = Probe.model_validate(where | within | {"sender": sender, "text": message or text})
        found = explain(loaded, probe)
        if as_json:
            return print_json(asdict(found))
        return typer.echo(f"{found.agent} ({found.tier}): {found.why}")
    for number, line in enumerate(sys.stdin.buffer, 1):
        if source := line.decode("utf-8-sig", "replace").strip():
            try:
                print_json(asdict(explain(loaded, Probe.model_validate_json(source))))
            except ValidationError as error:
                fault = error.errors()[0]
                keys = (*fault["loc"], *getattr(fault.get("ctx", {}).get("error"), "at", ()))
                parts = (
                    f"line {number}",
                    *map(str, keys),
                    fault["msg"].removeprefix("Value error, "),
                )
                raise InputError(": ".join(parts)) from None
    return None
