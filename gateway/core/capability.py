"""A feature plugs one capability into the gateway. Each module here exports its own as FEATURE."""

from collections.abc import Awaitable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from gateway.discovery import exported

if TYPE_CHECKING:
    from agents.tools.tool import Toolset
    from channels.protocol import Finding
    from gateway.core.intake.arrivals import Arrival, EventArrival
    from gateway.core.runtime import Gateway
    from gateway.team.loading import Team
    from orchestration.crew import Crew, Kind, Preview
    from routing.bindings import Decision
    from store.sql import Tx
    from store.tasks import Task


class Capability:
    """Every hook is optional. Import what is slow inside the hook that needs it."""

    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway

    @classmethod
    def load(cls, team: "Team") -> None:
        """Read the feature's own files. Raises `InputError` if the team cannot run."""

    @classmethod
    def faults(cls, team: "Team") -> Iterable[str]:
        """Errors for `crewgate check`, in parts that the team runs without."""
        return ()

    @classmethod
    def lint(cls, team: "Team") -> Iterable[str]:
        """Warnings for `crewgate check`."""
        return ()

    @classmethod
    def trials(cls, team: "Team") -> Iterable[Awaitable["Finding"]]:
        """What `crewgate check --online` tries of the outside services that the feature uses."""
        return ()

    def kinds(self) -> Mapping[str, "Kind"]:
        return {}

    def toolsets(self, crew: "Crew") -> Iterable["Toolset"]:
        """Called again for each new reading of the team folder."""
        return ()

    def preview(self, task: "Task") -> "Preview | None":
        return None

    def take_message(self, tx: "Tx", arrival: "Arrival") -> "Decision | None":
        """Deal with an admitted message instead of the router, in the commit that accepts it."""
        return None

    def take_event(self, tx: "Tx", arrival: "EventArrival") -> "Decision | None":
        """The same for an event."""
        return None

    async def run(self) -> None:
        """Work in the background of a server until cancelled. If it raises, it is run again."""

    async def close(self) -> None:
        """Release what the feature holds."""


@cache
def capability_classes() -> list[type[Capability]]:
    return exported(__name__, "FEATURE")
