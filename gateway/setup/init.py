"""`init`."""

from typing import TYPE_CHECKING, Annotated

import typer

from crewgate.phrases import Language
from gateway.cli.common import Dir
from gateway.setup.connect import RepoToken, look_at_repository

if TYPE_CHECKING:
    from gateway.setup.repo_proposal import Proposal
    from gateway.team.folder import Folder
    from gateway.team.starter import TeamRepository, TeamRuntime

commands = typer.Typer()


@commands.command()
def init(
    team: Annotated[
        str,
        typer.Option(
            help="starter, dev-team, ci-monitor, assistants, research, content or studio."
        ),
    ] = "starter",
    repo: Annotated[
        str, typer.Option(help="For dev-team: the git URL or path of the repository to work on.")
    ] = "",
    token: RepoToken = "",
    runtime: Annotated[
        str,
        typer.Option(help="For dev-team: its developers are claude, codex, qwen or opencode."),
    ] = "",
    language: Language = "en",
    directory: Dir = None,
) -> None:
    """Write a team folder from a template."""
    from gateway.team.editing import set_variables
    from gateway.team.folder import Folder
    from gateway.team.starter import choose_runtime, command_line, require_writable, write_team

    folder = Folder.find(directory)
    require_writable(folder, team, with_repository=bool(repo))
    coder = choose_runtime(folder, team, runtime) if runtime else None
    if token and not repo:
        raise typer.BadParameter("--token is a repository's, so it needs --repo")
    found, token = look_at_repository(folder, repo, token) if repo else (None, "")
    repository, notes = _for_template(folder, found) if found else (None, [])
    written = write_team(folder, team, language, repository, coder)
    if found and token:
        set_variables(folder.env_file, {found.token_variable: token})
    notes += _what_it_needs(folder, coder) if coder else []
    typer.echo("\n".join([str(written), *notes]))
    chat, serve = command_line(folder, "chat"), command_line(folder, "serve")
    typer.echo(f"Try it with `{chat}`, or run it with `{serve}`.")


def _what_it_needs(folder: "Folder", runtime: "TeamRuntime") -> list[str]:
    from agents.coding.presets import find_program, presets
    from agents.config import Agent
    from agents.models.providers import endpoint
    from crewgate.errors import TaskFailed

    notes = [f"Its developers are {presets()[runtime.name].title}, on {runtime.model}."]
    provider = endpoint(runtime.model.partition("/")[0], None, folder.variables())
    if provider.missing_variable:
        notes.append(f"Add {provider.missing_variable} to {folder.path / '.env'}.")
    try:
        find_program(Agent.model_validate({"id": "any", "runtime": runtime.name}), folder.path)
    except TaskFailed as error:
        notes.append(str(error))
    return notes


def _for_template(folder: "Folder", found: "Proposal") -> tuple["TeamRepository", list[str]]:
    """The repository as the template takes it, and what to tell the user about it."""
    from gateway.team.starter import TeamRepository, command_line

    notes = [f"It works on {found.url}, as repos/{found.name}."]
    notes += (
        f"  {key}: {getattr(found, key)}" for key in ("setup", "check") if getattr(found, key)
    )
    notes += map(str, found.warnings)
    if found.forge == "none":
        notes.append("It has no forge: the team pushes branches, and you merge them with git.")
    if found.setup:
        named = f" The repository names {', '.join(found.hosts)}." if found.hosts else ""
        notes.append(
            "List the hosts that `setup` needs in `defaults.sandbox.network`, or an admin is asked "
            f"about each.{named}"
        )
    if found.setup or found.check:
        notes.append(f"`{command_line(folder, 'check')} --online` tries those commands.")
    notes.append(
        "After a merge it runs scripts/deploy.sh, which only copies files until you edit it."
    )
    return TeamRepository(found.name, found.as_config(), found.commands), notes
