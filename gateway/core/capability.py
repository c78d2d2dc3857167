"""The hooks through which a capability plugs into the gateway. `gateway/app.py` lists them all."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import APIRouter

    from agents.tools.tool import Toolset
    from channels.protocol import Finding
    from gateway.core.chat_commands import Command
    from gateway.core.intake.arrivals import Arrival, EventArrival
    from gateway.team.loading import Team
    from orchestration.crew import Crew, Kind, Preview
    from routing.bindings import RoutingDecision
    from store.sql import Tx
    from store.tasks import Task


Routers = Iterable["APIRouter"]


class Capability:
    """Every hook is optional. Import what is slow inside the hook that needs it."""

    commands: Sequence["Command"] = ()  # for chats

    @classmethod
    def load(cls, team: "Team") -> None:
        """Raises `InputError` if the team cannot run, or `Invalid` for a key of crewgate.yaml."""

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
        """What `crewgate check --online` tries of the outside services that the capability uses."""
        return ()

    def kinds(self) -> Mapping[str, "Kind"]:
        return {}

    async def prepare(self, team: "Team") -> None:
        """Bring what is stored in line with a reading of the team folder, before its `adopt`."""

    def adopt(self, team: "Team") -> None:
        """A reading of the team folder is about to take effect, at start or after a reload."""

    def toolsets(self, crew: "Crew") -> Iterable["Toolset"]:
        """The agents' tools. Asked for after each `adopt`."""
        return ()

    def preview(self, task: "Task") -> "Preview | None":
        return None

    def take_message(self, tx: "Tx", arrival: "Arrival") -> "RoutingDecision | None":
        """Deal with an admitted message instead of the router, in the commit that accepts it."""
        return None

    def take_event(self, tx: "Tx", arrival: "EventArrival") -> "RoutingDecision | None":
        """The same for an event."""
        return None

    def routes(self) -> Routers:
        """HTTP operations that need the token."""
        return ()

    def open_routes(self) -> Routers:
        """HTTP operations that anyone may call."""
        return ()

    def pages(self) -> Routers:
        """Console pages. Asked for when the console gets its first visitor."""
        return ()

    async def run(self) -> None:
        """Work in the background of a server until cancelled. If it raises, it is run again."""

    async def close(self) -> None:
        """Release what the capability holds."""


def with_hook(capabilities: Iterable[Capability], hook: Callable[..., object]) -> list[Capability]:
    """Those that override this method of `Capability`. For a hook that every message calls."""
    return [each for each in capabilities if getattr(type(each), hook.__name__) is not hook]
