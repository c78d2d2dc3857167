"""`check`."""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.common import Dir, Json, plain, print_json

if TYPE_CHECKING:
    from channels.protocol import Finding
    from gateway.team.loading import Team

commands = typer.Typer()


def _try_online(team: "Team") -> list["Finding"]:
    import logging

    from gateway.cli.stopping import run_until_stopped
    from gateway.observability.logs import set_up_logging
    from gateway.startup.online_check import probe

    set_up_logging(logging.ERROR)  # the findings say what failed
    return run_until_stopped(probe(team))


@commands.command()
def check(
    online: Annotated[
        bool, typer.Option("--online", help="Try each credential, model, service and repository.")
    ] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """Validate the team folder, and warn of what looks unintended."""
    from crewgate.errors import InputError
    from crewgate.network.proxies import ProxyRule
    from gateway.app import CAPABILITIES, load_team
    from gateway.team.extras import missing_extras
    from gateway.team.folder import Folder
    from gateway.team.settings import ProcessSettings

    try:
        team = load_team(folder := Folder.find(directory))
        (settings := ProcessSettings.of(folder)).require_cluster_for("all")
        ProxyRule().check()
    except InputError as error:
        if as_json:
            print_json(
                {"ok": False, "errors": str(error).splitlines(), "warnings": [], "passed": []}
            )
        raise
    faults = "\n".join(fault for each in CAPABILITIES for fault in each.faults(team))
    warnings = [warning for each in CAPABILITIES for warning in each.lint(team)]
    findings = _try_online(team) if online else []
    passed, errors = ([each.text for each in findings if each.ok is ok] for ok in (True, False))
    errors += [each for each in missing_extras(team, settings) if each not in errors]
    if as_json:
        errors = [*faults.splitlines(), *errors]
        print_json({"ok": not errors, "errors": errors, "warnings": warnings, "passed": passed})
    else:
        config = team.config
        typer.echo(
            f"{team.file.path} is valid: {len(config.agents)} agent(s), "
            f"{len(list(config.accounts()))} account(s), {len(config.bindings)} binding(s)."
        )
        for label, lines in (("warning", warnings), ("ok", passed), ("FAILED", errors)):
            for line in lines:
                typer.echo(plain(f"{label}: {line}"))
    if faults:
        raise InputError(faults)
    if errors:
        raise typer.Exit(1)
