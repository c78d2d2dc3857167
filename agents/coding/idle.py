"""Programs between two turns. Keeping one for a while saves the seconds that it takes to start."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents.tools.tool import ToolContext

if TYPE_CHECKING:
    from agents.coding.program import Program


@dataclass(frozen=True, slots=True)
class _Idle:
    program: "Program"
    tools: frozenset[str]  # it has listed these, and will not ask again
    timer: asyncio.TimerHandle


class IdlePrograms:
    def __init__(self) -> None:
        self._by_history: dict[str, _Idle] = {}  # the longest idle first
        self._closing: set[asyncio.Task[None]] = set()

    def keep(self, program: "Program", tools: Collection[str]) -> None:
        history = program.context.task.history
        seconds = program.context.config.limits.coding_agent_idle
        timer = asyncio.get_running_loop().call_later(seconds, self._end, history)
        self._by_history[history] = _Idle(program, frozenset(tools), timer)

    def take(self, context: ToolContext, tools: Collection[str], session: str) -> "Program | None":
        """The conversation's program, if the sandbox and tools that it started with still fit."""
        if not (idle := self._by_history.get(history := context.task.history)):
            return None
        program = idle.program
        fits = _sandbox_of(program.context) == _sandbox_of(context) and idle.tools == set(tools)
        if not (fits and program.is_alive and program.session == session):
            self._end(history)
            return None
        self._by_history.pop(history).timer.cancel()
        program.context = context
        return program

    def end(self, chosen: Callable[[ToolContext], bool]) -> None:
        for history, idle in list(self._by_history.items()):
            if chosen(idle.program.context):
                self._end(history)

    def make_room(self, most: int, wanted: Collection[str]) -> None:
        """Keep at most so many, apart from those of the `wanted` histories."""
        others = [history for history in self._by_history if history not in wanted]
        for history in others[: max(len(others) - most, 0)]:
            self._end(history)

    async def ended(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)

    def _end(self, history: str) -> None:
        idle = self._by_history.pop(history)
        idle.timer.cancel()
        idle.program.kill()
        self._closing.add(closing := asyncio.create_task(idle.program.close()))
        closing.add_done_callback(self._closing.discard)


def _sandbox_of(context: ToolContext) -> tuple[object, ...]:
    task, agent = context.task, context.agent
    # Its way out to the hosts asks an admin in the name of the task that opened it.
    asker = task.id if agent.sandbox.hosts is not None else None
    return (
        id(context.config),
        agent,
        task.origin.scope,
        task.origin.project,
        task.origin.stage,
        asker,
    )
