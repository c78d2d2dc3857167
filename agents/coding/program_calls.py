"""A program's own tool calls, in our terms, and what an agent's settings say about each."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from agents.coding.program import MCP_SERVER
from agents.config import Agent
from agents.models.messages import clipped
from agents.sandbox.shell import script_for
from agents.tools.tool import ToolError
from agents.tools.toolbox import is_confirmed, is_denied

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

# Programs put the server's name before a tool's or, as Qwen Code does, after it.
_OUR_NAME = re.compile(rf"(mcp[_.]+)?{MCP_SERVER}[_./]|\S+ \({MCP_SERVER} MCP Server\)")
_LONGEST_RESULT = 4000  # for the trace; the program keeps the whole
# By ACP's kind of tool: the tools of ours that do the same, which `confirm` and `deny` name.
_LIKE = {
    "execute": ("exec",),
    "edit": ("edit", "write"),
    "delete": ("edit", "write"),
    "move": ("edit", "write"),
    "read": ("read",),
    "search": ("read",),
    "fetch": ("web_fetch",),
    "think": (),
}
_ANYTHING = ("exec", "edit", "write")  # what a tool of another kind might do, if it must ask


@dataclass(slots=True)
class ProgramCall:
    """What the updates have said of one call so far."""

    kind: str = "other"
    own_name: str = ""
    title: str = ""
    given: dict[str, Any] = field(default_factory=dict)
    diffs: list[dict[str, str]] = field(default_factory=list)
    output: str = ""
    status: str = "pending"
    key: str = ""  # in the journal, once it is there
    recorded: dict[str, Any] | None = None  # the arguments under that key
    is_approved: bool = False
    is_closed: bool = False  # the journal needs no result from it
    calls_model: bool = False  # as a sub-agent does, so a model call is no sign of its end

    def update(self, update: Update) -> None:
        self.kind, self.status = update.kind or self.kind, update.status or self.status
        self.title = update.title or self.title
        # Without a name, the first title serves: later ones may quote the model's arguments.
        self.own_name = update.name or self.own_name or self.title
        if isinstance(update.raw_input, dict) and update.raw_input:
            self.given = update.raw_input
        content = update.content or ()
        diffs = [each for each in content if isinstance(each, schema.FileEditToolCallContent)]
        self.diffs = [
            {"path": each.path, "old_text": each.old_text or "", "new_text": each.new_text}
            for each in diffs
        ] or self.diffs
        blocks = (c.content for c in content if isinstance(c, schema.ContentToolCallContent))
        text = "\n".join(b.text for b in blocks if isinstance(b, schema.TextContentBlock))
        raw = "" if update.raw_output is None else str(update.raw_output)
        for name in ("terminal_output", "terminal_output_delta"):  # Codex sends it in pieces
            match (update.field_meta or {}).get(name):
                case {"data": str(more)}:
                    text = self.output + more
        self.output = clipped(text or raw, _LONGEST_RESULT) or self.output
        if self.kind == "other" and self._command and not self.is_ours:
            self.kind = "execute"  # as a tool that watches a command in the background

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def is_ours(self) -> bool:
        """A call of the gateway's tools, which is approved and recorded when it arrives over MCP."""
        if self.given.keys() == {"server", "tool", "arguments"}:  # as Codex reports it
            return bool(self.given["server"] == MCP_SERVER)
        return self.kind == "other" and bool(_OUR_NAME.match(self.own_name))

    @property
    def name(self) -> str:
        if _LIKE.get(self.kind):
            return "exec" if self.kind == "execute" else self.kind
        return (self.own_name or self.kind)[:64]

    @property
    def arguments(self) -> dict[str, Any]:
        """What decides its effect: not the description, which a model words anew each time."""
        if self.kind == "execute" and (command := self._command):
            folder = self.given.get("cwd") or self.given.get("workdir")
            folder = folder or self.given.get("directory")
            return {"command": command} | ({"cwd": folder} if folder else {})
        if self.diffs:
            changes = self.diffs[0] if len(self.diffs) == 1 else {"changes": self.diffs}
            # Claude Code's diff shows one replacement, however many it makes.
            return {**changes, **({"replace_all": True} if self.given.get("replace_all") else {})}
        given = {name: each for name, each in self.given.items() if name != "description"}
        return given or {"title": self.title}

    @property
    def _command(self) -> str:
        command = self.given.get("command") or self.given.get("cmd")
        if isinstance(command, list):
            is_script = len(command) == 3 and command[1] in ("-c", "-lc")
            is_shell = str(command[0]).rpartition("/")[2] in ("sh", "bash", "zsh")
            return str(command[2]) if is_script and is_shell else shlex.join(map(str, command))
        return command if isinstance(command, str) else ""

    def check(self, agent: Agent) -> None:
        """Raises `ToolError` if the agent may not make this call."""
        if any(is_denied(agent, name) for name in _LIKE.get(self.kind, _ANYTHING)):
            raise ToolError(f"`{self.name}` is denied to you.")
        if self.kind == "execute" and agent.commands is not None:
            script_for(agent, self._command)

    def needs_approval(self, agent: Agent) -> bool:
        return any(is_confirmed(agent, name) for name in _LIKE.get(self.kind, _ANYTHING))
