"""`trace` and `console`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from crewgate.errors import CrewgateError
from gateway.cli.common import Dir, Json, path_of, plain, print_json, with_gateway

commands = typer.Typer()

_WIDTH = 100


@commands.command()
def trace(
    request: Annotated[str, typer.Argument(metavar="ID", help="A request's id.")],
    full: Annotated[bool, typer.Option("--full", help="Do not shorten texts.")] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Show why a request went where it did, who did what, and what it cost."""
    path = path_of("requests", request.strip() or "-")
    found = with_gateway(directory, lambda gateway: gateway.get(path))
    if as_json:
        return print_json(found)
    return typer.echo(plain("\n".join(_lines(found, full))))


@commands.command()
def console(directory: Dir = None) -> None:
    """Print a link that signs in to the running gateway's console."""
    from gateway.team.folder import Folder, FolderBusy
    from gateway.team.settings import ProcessSettings
    from gateway.web.session_tokens import sign_in_link

    (folder := Folder.find(directory)).require_team()
    try:
        with folder.lock():
            pass
    except FolderBusy:
        if folder.url_file.is_file():
            address = ProcessSettings.of(folder).address_for_links(folder)
            return typer.echo(sign_in_link(address, folder.token()))
    raise CrewgateError(f"No gateway is running on {folder.path}. Start it with `crewgate serve`.")


def _lines(found: dict[str, Any], full: bool) -> Iterator[str]:
    def short(text: str) -> str:
        line = " ".join(text.split())
        return line if full or len(line) <= _WIDTH else line[:_WIDTH] + "…"

    def usage(of: dict[str, Any]) -> str:
        cost = "" if of["cost"] is None else f", {of['cost']:.4f} {found['currency']}"
        return f"{of['input_tokens']} in, {of['output_tokens']} out{cost}"

    yield f"Request {found['id']}: {found['state']}, {found['seconds']:.1f} s, {usage(found)}"
    for each in found["decisions"]:
        woken = ", ".join(each["agents"]) or "nobody"
        yield f"Routed to {woken} on {each['account']} ({each['tier']}): {each['why']}"
    for reason in found["undelivered"]:
        yield f"A post was not delivered: {reason}"
    for task in found["tasks"]:
        pad, state = "    " * task["depth"], task["state"]
        state += f" for {task['waits_for']}" if task["waits_for"] else ""
        yield f"\n{pad}{task['sender'] or 'crewgate'} -> {task['agent'] or task['kind']} [{state}]"
        yield f"{pad}  asked: {short(task['input'])}"
        for act in sorted(task["calls"] + task["tools"], key=lambda act: act["at"]):
            if "model" in act:
                outcome = act["error"] or usage(act)
                yield f"{pad}  model {act['model']} (call {act['id']}): {act['seconds']:.1f} s, {outcome}"
            else:
                result = "…" if act["result"] is None else short(act["result"])
                yield f"{pad}  tool {act['name']} {short(act['arguments'])} => {result}"
        if task["result"]:
            yield f"{pad}  result: {short(task['result'])}"
