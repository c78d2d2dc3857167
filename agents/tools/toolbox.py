"""Which tools an agent gets. One that is not allowed is neither offered nor run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

from agents.config import Agent
from agents.tools.tool import Call, Result, Tool, ToolContext, Toolset

GROUPS = {
    "group:fs": ("read", "search", "write", "edit", "apply_patch"),
    "group:runtime": ("exec", "process"),
    "group:sessions": (
        "delegate",
        "sessions_send",
        "sessions_list",
        "sessions_history",
        "ask_human",
    ),
    "group:memory": ("memory_save", "memory_search", "memory_get", "kv_get", "kv_set"),
    "group:web": ("web_fetch", "web_search"),
    "group:ui": ("browser",),
    "group:media": ("image_generate",),
    "group:projects": ("project_create", "project_status", "project_update"),
    "group:messaging": ("message",),
    "group:schedule": ("schedule",),
    "group:ci": ("ci_failure",),
    "group:repo": ("pull_request", "read_branch"),
    "group:feishu": ("feishu_read", "feishu_write"),
    "group:mcp": (),
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names}
DEFAULT_TOOLS = ("group:fs", "group:memory", "ask_human", "delegate", "schedule", "message")
_ALIASES = {"bash": "exec"}
_DOES_THE_SAME_AS = {"search": "read", "process": "exec", "edit": "write", "apply_patch": "write"}


@dataclass(frozen=True, slots=True)
class OfferedTools:
    tools: dict[str, Tool]
    brief: str
    toolsets: Sequence[Toolset]

    def find(self, name: str) -> Tool | None:
        tool = self.tools.get(_ALIASES.get(name, name))
        return replace(tool, run=partial(self._run, tool)) if tool else None

    async def _run(self, tool: Tool, context: ToolContext, arguments: dict[str, Any]) -> Result:
        run: Call = partial(tool.run, context, arguments)
        for toolset in self.toolsets:
            run = partial(toolset.run_call, context, tool, arguments, run)
        return await run()


@lru_cache(maxsize=8192)
def _listed(name: str, group: str, patterns: tuple[str, ...]) -> bool:
    lowered = (_ALIASES.get(pattern.lower(), pattern.lower()) for pattern in patterns)
    groups = (group.lower(), "group:mcp") if group.startswith("mcp:") else (group,)
    return any(
        fnmatchcase(subject, each)
        for each in lowered
        for subject in (groups if ":" in each else (name.lower(),))
    )


def allows(agent: Agent, name: str, group: str = "") -> bool:
    """Naming a server under `mcp` allows its tools."""
    return _allows(agent.tools.allow, agent.tools.deny, name, group)


@lru_cache(maxsize=8192)
def _allows(allow: tuple[str, ...] | None, deny: tuple[str, ...], name: str, group: str) -> bool:
    group = group or _GROUP_OF.get(name, "")
    listed = group.startswith("mcp:") or _listed(
        name, group, DEFAULT_TOOLS if allow is None else allow
    )
    if name == "search" and _listed("read", _GROUP_OF["read"], deny):  # it shows the same text
        return False
    return listed and not _listed(name, group, deny)


def is_denied(agent: Agent, name: str) -> bool:
    return _listed(name, _GROUP_OF[name], agent.tools.deny)


def is_confirmed(agent: Agent, name: str) -> bool:
    return _listed(name, _GROUP_OF[name], agent.confirm)


def needs_approval(agent: Agent, tool: Tool) -> bool:
    """`confirm` for one tool also covers the tools that can do the same thing."""
    names = (tool.name, _DOES_THE_SAME_AS.get(tool.name, tool.name))
    return any(_listed(name, tool.group, agent.confirm) for name in names)


def must_wait_for(group: str, earlier: str) -> bool:
    """Whether a call waits for an earlier one in its response, whose files it may need."""
    after_command = earlier == "group:runtime" and group in ("group:fs", "group:repo")
    return after_command or earlier == "group:fs"


def may_use_without_approval(agent: Agent, name: str) -> bool:
    return allows(agent, name) and not is_confirmed(agent, name)


def is_known(pattern: str) -> bool:
    """Whether an entry of `allow`, `deny` or `confirm` stands for any built-in tool or group."""
    return pattern.lower() in GROUPS or any(
        _listed(*each, (pattern,)) for each in _GROUP_OF.items()
    )


class Toolbox:
    def __init__(self, toolsets: Sequence[Toolset] = ()) -> None:
        self.toolsets = list(toolsets)

    def remarks(self, agent: Agent, text: str) -> str:
        """To be appended to the text."""
        lines = [toolset.remark(agent, text) for toolset in self.toolsets]
        return "".join(f"\n\n{line}" for line in lines if line)

    async def offer(self, context: ToolContext) -> OfferedTools:
        allow, deny = context.agent.tools.allow, context.agent.tools.deny
        tools = {
            tool.name: tool
            for toolset in self.toolsets
            for tool in await toolset.tools(context)
            if _allows(allow, deny, tool.name, tool.group)
        }
        briefs = [await toolset.brief(context, tools) for toolset in self.toolsets]
        return OfferedTools(tools, "\n\n".join(filter(None, briefs)), self.toolsets)
