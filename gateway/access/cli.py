"""`pair`."""

from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, plain, print_json, print_table, with_gateway

commands = typer.Typer()
pair = typer.Typer(help="Admit people who were given a pairing code.", no_args_is_help=True)
commands.add_typer(pair, name="pair")


@pair.command("list")
def list_(directory: Dir = None, as_json: Json = False) -> None:
    """Show who is waiting, and who has been admitted."""
    found = with_gateway(directory, lambda gateway: gateway.get("/pairing"))
    if as_json:
        return print_json(found)
    rows = [
        (f"{p['channel']}:{p['sender']}", "waiting", p["code"], p["name"]) for p in found["pending"]
    ]
    rows += [(who, role, "", "") for who, role in found["admitted"].items()]
    if not rows:
        return typer.echo("Nobody is waiting, and nobody has been paired.")
    return print_table(("WHO", "STATE", "CODE", "NAME"), rows)


@pair.command()
def approve(
    code: str,
    admin: Annotated[bool, typer.Option("--admin", help="Let them admit groups too.")] = False,
    directory: Dir = None,
) -> None:
    """Admit the person who was given this code."""
    who = with_gateway(directory, lambda g: g.post("/pairing/approve", code=code, admin=admin))
    typer.echo(plain(f"Admitted {who['name']} ({who['channel']}:{who['sender']})."))


@pair.command(context_settings={"ignore_unknown_options": True})  # a group's id starts with "-"
def revoke(
    who: Annotated[str, typer.Argument(help="As `pair list` shows it, or the bare id.")],
    directory: Dir = None,
) -> None:
    """Stop hearing a person or group that was admitted by code or /allow."""
    revoked = with_gateway(directory, lambda gateway: gateway.post("/pairing/revoke", who=who))
    typer.echo(plain(f"Revoked {', '.join(revoked)}."))
