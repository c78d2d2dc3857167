"""`costs`."""

from typing import Annotated

import typer

from gateway.cli.common import Dir, Json, print_json, print_table, with_gateway

commands = typer.Typer()

_MAX_REQUESTS = 10


@commands.command()
def costs(
    days: Annotated[int, typer.Option(help="How many days to count, today included.")] = 30,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Show spend by agent, model, request, project and day."""
    found = with_gateway(directory, lambda gateway: gateway.get("/costs", days=days))
    if as_json:
        return print_json(found)
    from agents.budget.config import Currency, show_tokens

    show = Currency(code=found["currency"], per_usd=1).show
    typer.echo(f"{show(found['total'])} in the last {days} day(s), by {found['timezone']} time.")
    if found["unpriced"]:
        typer.echo(f"That leaves out {found['unpriced']} call(s) of models missing from `prices`.")
    for caps, shown in ((found["caps"], show), (found["token_caps"], show_tokens)):
        for cap in caps:
            who = cap["agent"] or "the team"
            typer.echo(f"Today {who} has spent {shown(cap['spent'])} of {shown(cap['limit'])}.")
            if cap["refused"]:
                typer.echo(f"That cap refuses calls: one needed {shown(cap['refused']['needed'])}.")
    del found["by_request"][_MAX_REQUESTS:]
    counts = ("calls", "input_tokens", "cached_tokens", "output_tokens")
    for by in ("agent", "model", "request", "project", "day"):
        if lines := found[f"by_{by}"]:
            typer.echo()
            rows = (
                (
                    line["name"],
                    show(line["cost"]) + " + ?" * bool(line["unpriced"]),
                    *map(line.get, counts),
                )
                for line in lines
            )
            print_table((by.upper(), "COST", "CALLS", "INPUT", "CACHED", "OUTPUT"), rows)
    return None
