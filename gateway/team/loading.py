"""Reads the team folder."""

from dataclasses import dataclass

from channels.protocol import ChatAccount
from crewgate.files import YamlFile
from gateway.core.capability import capability_classes
from gateway.team.config import TeamConfig
from gateway.team.folder import Folder
from orchestration.crew import Crew


@dataclass(frozen=True)
class Team:
    config: TeamConfig
    crew: Crew
    file: YamlFile


def load_team(folder: Folder) -> Team:
    """Raises `InputError` if a file is wrong that the team cannot run without."""
    team = load_agents(folder)
    for feature in capability_classes():
        feature.load(team)
    return team


def load_agents(folder: Folder) -> Team:
    """Enough to list and to route. The features, which are slow to import, check the rest."""
    folder.require_team()
    file, variables = YamlFile(folder.config_file), folder.variables()
    config = file.load(TeamConfig, variables)
    bots = {
        channel: [name for name, each in accounts.items() if isinstance(each, ChatAccount)]
        for channel, accounts in config.channels.items()
    }
    return Team(config, Crew(config, folder.path, variables, bots, config.address_of), file)
