"""`pair` and `token`."""

from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, path_of, plain, print_json, print_table, with_gateway

commands = typer.Typer()
pair = typer.Typer(help="Admit people who were given a pairing code.", no_args_is_help=True)
commands.add_typer(pair, name="pair")
token = typer.Typer(help="API tokens for one person or script.", no_args_is_help=True)
commands.add_typer(token, name="token")


@pair.command("list")
def list_(directory: Dir = None, as_json: Json = False) -> None:
    """Show who is waiting, and who has been admitted."""
    found = with_gateway(directory, lambda gateway: gateway.get("/pairing"))
    if as_json:
        return print_json(found)
    rows = [
        (f"{p['channel']}:{p['sender']}", "waiting", p["code"], p["name"]) for p in found["pending"]
    ]
    rows += [
        (who, role, "", found["names"].get(who, "")) for who, role in found["admitted"].items()
    ]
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


@token.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="Someone in `people`, or what the token is for.")],
    person: Annotated[str, typer.Option(help="It acts as this one of `people`.")] = "",
    admin: Annotated[
        bool, typer.Option("--admin", help="It is a script's, and may do everything.")
    ] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Print a new token. It is shown only this once."""
    made = with_gateway(
        directory, lambda g: g.post("/tokens", name=name, person=person, admin=admin)
    )
    if as_json:
        return print_json(made)
    role = "an admin" if made["admin"] else "a member"
    typer.echo(plain(f"Token {made['id']} acts as {made['holder']}, {role}:"), err=True)
    return typer.echo(made["token"])


@token.command("list")
def list_tokens(directory: Dir = None, as_json: Json = False) -> None:
    """Show the tokens, without their secrets."""
    found = with_gateway(directory, lambda gateway: gateway.get("/tokens"))
    if as_json:
        return print_json(found)
    if not found:
        return typer.echo("There is no API token.")
    rows = [
        (t["id"], t["label"], t["holder"], "admin" if t["admin"] else "member", t["made_by"])
        for t in found
    ]
    return print_table(("ID", "NAME", "ACTS AS", "ROLE", "MADE BY"), rows)


@token.command("revoke")
def revoke_token(
    key: Annotated[str, typer.Argument(metavar="ID", help="Its id, or its name.")],
    directory: Dir = None,
) -> None:
    """End a token at once."""
    with_gateway(directory, lambda gateway: gateway.post(path_of("tokens", key, "revoke")))
    typer.echo(plain(f"Revoked {key}."))
