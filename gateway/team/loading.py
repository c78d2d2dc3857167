"""Reads the team folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from channels.protocol import ChatAccount
from crewgate.files import YamlFile
from gateway.team.config import TeamConfig
from gateway.team.folder import ConfigDraft, Folder
from orchestration.crew import Crew, CrewHooks


@dataclass(frozen=True)
class Team:
    config: TeamConfig
    crew: Crew
    file: YamlFile
    folder: Folder


class CurrentTeam:
    """Holds the reading of the folder that is in effect. A reload replaces it."""

    def __init__(self, load: Callable[[ConfigDraft | None], Team]) -> None:
        self.load, self.team = load, load(None)
        self.reload_error = ""  # why the files on disk are not the ones running


def load_agents(
    folder: Folder, hooks: CrewHooks | None = None, draft: ConfigDraft | None = None
) -> Team:
    """Enough to list and to route. `app.load_team`, which is slow to import, checks the rest."""
    folder.require_team()
    file = YamlFile(folder.config_file, draft.text if draft else None)
    variables = folder.variables() | dict(draft.secrets if draft else {})
    return team_of(file.load(TeamConfig, variables), file, folder, variables, hooks)


def team_of(
    config: TeamConfig,
    file: YamlFile,
    folder: Folder,
    variables: Mapping[str, str],
    hooks: CrewHooks | None,
) -> Team:
    bots = {
        channel: [name for name, each in accounts.items() if isinstance(each, ChatAccount)]
        for channel, accounts in config.channels.items()
    }
    crew = Crew(config, folder.path, variables, bots, config.address_of, hooks or CrewHooks())
    return Team(config, crew, file, folder)
