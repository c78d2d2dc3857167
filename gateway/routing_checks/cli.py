"""`route`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from crewgate.errors import InputError
from gateway.cli.common import Dir, Json, print_json, read_team

if TYPE_CHECKING:
    from gateway.routing_checks.explain import Probe

commands = typer.Typer()


def _probes_read() -> Iterator["Probe"]:
    from pydantic import ValidationError

    from gateway.routing_checks.explain import Probe

    for number, line in enumerate(sys.stdin.buffer, 1):
        if source := line.decode("utf-8-sig", "replace").strip():
            try:
                yield Probe.model_validate_json(source)
            except ValidationError as error:
                fault = error.errors()[0]
                keys = (*fault["loc"], *getattr(fault.get("ctx", {}).get("error"), "at", ()))
                place = ": ".join((f"line {number}", *map(str, keys)))
                raise InputError(f"{place}: {fault['msg'].removeprefix('Value error, ')}") from None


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

    from channels import channel_names
    from crewgate.message import LOCAL
    from crewgate.schema import nearest
    from gateway.routing_checks.explain import Probe, explain

    loaded = read_team(directory)
    if batch:
        for probe in _probes_read():
            print_json(asdict(explain(loaded, probe)))
        return None
    if channel != LOCAL and channel not in (known := channel_names()):
        raise InputError(f"--channel: unknown channel. {nearest(channel, known)}")
    roles = [role.strip() for each in roles or () for role in each.split(",")]
    where = {"channel": channel, "account": account, "kind": kind, "peer": peer}
    within = {"parent": parent, "guild": guild, "team": team, "roles": roles}
    probe = Probe.model_validate(where | within | {"sender": sender, "text": message or text})
    found = explain(loaded, probe)
    if as_json:
        return print_json(asdict(found))
    return typer.echo(f"{found.agent or 'nobody'} ({found.tier}): {found.why}")
