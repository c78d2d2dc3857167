"""One reading of the team folder. A task keeps the crew that it started with."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from agents.persona import persona
from agents.tools.toolbox import Toolbox
from crewgate.message import Address
from crewgate.phrases import Phrase, Reason
from crewgate.schema import Destination
from orchestration.config import CrewConfig
from routing.mentions import NameIndex
from routing.router import Router
from store import moved_groups
from store.engine import Store
from store.sql import Tx
from store.tasks import Task

if TYPE_CHECKING:
    from agents.models.pool import Models
    from agents.turn import Turn, TurnWatcher

T = TypeVar("T")
MakeTurn = Callable[..., "Turn"]  # it takes the arguments of `Turn`


class Preview(Protocol):
    """A turn's watcher, for as long as the turn runs."""

    @property
    def watcher(self) -> "TurnWatcher": ...

    async def close(self) -> str:
        """Stop showing. Returns the slot of a message that the reply should replace, if any."""


@dataclass(frozen=True)
class CrewHooks:
    """What a running gateway does for its crews. One that is only checked needs neither."""

    preview: Callable[[Task], Preview | None] = lambda task: None
    tell_admins: Callable[[Tx, str], object] = lambda tx, text: None


class Crew:
    # Holds a place for the turn of an agent with a `runtime`, or puts the task back and gives None.
    coding_turn: Callable[["Crew", Task], AbstractAsyncContextManager[MakeTurn | None]]

    def __init__(
        self,
        config: CrewConfig,
        folder: Path,
        variables: Mapping[str, str],
        accounts: Mapping[str, Collection[str]],
        address_of: Callable[[Destination], Address],
        hooks: CrewHooks,
    ) -> None:
        self.config, self.folder, self.variables = config, folder, variables
        self.address_of = address_of  # raises `Invalid` for a place that we cannot post to
        self.router = Router(
            config.bindings,
            config.default_agent.id,
            NameIndex(config.ids_by_name, others=config.people_by_name),
            config.teammates,
            accounts,
        )
        self.people = NameIndex(
            {name: name for name in config.people_by_name}, others=config.ids_by_name
        )
        self.personas = {agent.id: persona(folder, agent) for agent in config.agents}
        self.toolbox = Toolbox()
        self.preview, self.tell_admins = hooks.preview, hooks.tell_admins
        self._parts: dict[Any, Any] = {}

    @cached_property
    def models(self) -> "Models":
        from agents.models.pool import Models  # a second of imports that `check` can do without

        return Models(self.config, self.folder, self.variables)

    async def close(self) -> None:
        if "models" in vars(self):
            await self.models.close()

    def part(self, build: Callable[["Crew"], T]) -> T:
        """Something derived from this reading of the folder, built once."""
        if build not in self._parts:
            self._parts[build] = build(self)
        part: T = self._parts[build]
        return part

    def reach(self, tx: Tx, place: Destination) -> Address:
        """Like `address_of`, and in the room that the chat has had all along."""
        return moved_groups.original_address(tx, self.address_of(place))

    def say(self, phrase: Phrase | Reason, **values: object) -> str:
        return phrase(self.config.language, **values)


# A kind of task. It runs in the commit that claims the task, and either moves the task on there
# or returns the work for a worker, which must end by moving it on.
Work = Callable[[Store], Awaitable[None]]
Kind = Callable[[Tx, Crew, Task], Work | None]
