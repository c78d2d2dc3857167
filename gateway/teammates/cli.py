"""`agents`."""

from typing import Annotated, Any

import typer

from gateway.cli.common import Dir, Json, path_of, print_json, print_table, read_team, with_gateway

commands = typer.Typer()
agents = typer.Typer(help="Add, list, stop and start agents.", no_args_is_help=True)
commands.add_typer(agents, name="agents")
commands.add_typer(agents, name="agent", hidden=True)


@agents.command()
def add(
    agent: Annotated[str, typer.Argument(metavar="ID")],
    name: Annotated[str, typer.Option(help="What people call it. Default: ID.")] = "",
    model: Annotated[str, typer.Option(help="Default: `defaults.model`.")] = "",
    description: Annotated[str, typer.Option(help="Shown to teammates and the router.")] = "",
    workspace: Annotated[str, typer.Option(help="Default: agents/ID.")] = "",
    directory: Dir = None,
) -> None:
    """Add an agent to crewgate.yaml, with a persona to start from."""
    from gateway.team.folder import Folder
    from gateway.team.new_agent import add_agent

    given = {"name": name, "model": model, "description": description, "workspace": workspace}
    persona = add_agent(Folder.find(directory), read_team(directory).config, agent, given)
    typer.echo(f"Added {agent}. Its persona is in {persona}.")
    typer.echo("To reach it from a chat, add a binding, or name it in a teammate's `talks_to`.")


@agents.command("list")
def list_(
    bindings: Annotated[bool, typer.Option("--bindings", help="Show what routes to each.")] = False,
    directory: Dir = None,
    as_json: Json = False,
) -> None:
    """List the agents."""
    team = read_team(directory)
    config = team.config
    rows: dict[str, dict[str, Any]] = {
        agent.id: {
            "id": agent.id,
            "name": agent.label,
            "model": agent.model,
            "default": agent is config.default_agent,
            "talks_to": list(config.teammates[agent.id]),
        }
        | ({"bindings": []} if bindings else {})
        for agent in config.agents
    }
    rules = (rule for bucket in team.crew.router.bindings.buckets.values() for rule in bucket)
    for rule in sorted(rules, key=lambda rule: rule.number) if bindings else ():
        for agent in dict.fromkeys(rule.binding.agents):
            rows[agent]["bindings"].append(rule.description)
    if as_json:
        return print_json(list(rows.values()))

    def cell(value: Any) -> str:
        return (
            ", ".join(value) if isinstance(value, list) else "yes" if value is True else value or ""
        )

    headings = [key.upper().replace("_", " ") for key in rows[config.default_agent.id]]
    return print_table(headings, (list(map(cell, row.values())) for row in rows.values()))


@agents.command()
def status(directory: Dir = None, as_json: Json = False) -> None:
    """Show what each agent is doing."""
    rows = with_gateway(directory, lambda gateway: gateway.get("/agents"))
    if as_json:
        return print_json(rows)
    return print_table([key.upper() for key in rows[0]], (list(row.values()) for row in rows))


@agents.command()
def stop(agent: Annotated[str, typer.Argument(metavar="ID")], directory: Dir = None) -> None:
    """Take an agent off duty. Messages for it wait."""
    with_gateway(directory, lambda gateway: gateway.post(path_of("agents", agent, "stop")))
    typer.echo(f"{agent} is stopped. Messages for it wait until `crewgate agents start {agent}`.")


@agents.command()
def start(agent: Annotated[str, typer.Argument(metavar="ID")], directory: Dir = None) -> None:
    """Put a stopped agent back on duty."""
    with_gateway(directory, lambda gateway: gateway.post(path_of("agents", agent, "start")))
    typer.echo(f"{agent} is started.")
