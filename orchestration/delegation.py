"""The `delegate` tool: a teammate works out of sight, in a conversation of its own."""

from collections.abc import Sequence
from dataclasses import replace

from agents.tools.tool import Defer, Tool, ToolContext, ToolError, Toolset, make_tool
from orchestration.crew import Crew
from orchestration.turn_input import with_speaker
from store import tasks
from store.tasks import Origin


def find_teammate(crew: Crew, context: ToolContext, name: str) -> str:
    teammates = context.config.teammates[context.agent.id]
    target = crew.router.names.get(name)
    if target is None or target not in teammates:
        raise ToolError(f"you may delegate only to {', '.join(teammates) or 'nobody'}.")
    return target


def origin_for_delegate(context: ToolContext) -> Origin:
    origin = context.task.origin
    if origin.depth >= context.config.limits.delegation_depth:
        raise ToolError("delegation may go no deeper; do this yourself.")
    return replace(origin, depth=origin.depth + 1)


class DelegationTools(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tools = [make_tool(self.delegate, "group:sessions", repeatable=True)]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        return self._tools if context.config.teammates[context.agent.id] else ()

    async def delegate(self, context: ToolContext, agent: str, task: str) -> Defer:
        """Ask a teammate in private. They see only `task`."""
        target = find_teammate(self._crew, context, agent)
        asker, origin = context.task, origin_for_delegate(context)
        text = with_speaker(context.agent.label, task)
        return Defer(lambda tx: tasks.spawn(tx, asker, origin=origin, agent=target, input=text))
