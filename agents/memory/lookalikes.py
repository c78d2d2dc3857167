"""Tells an agent that wrote MEMORY.md, or a file like it, that it has remembered nothing."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from agents.files.view import Files
from agents.persona import PERSONA_FILES
from agents.tools.tool import Call, Result, Tool, ToolContext, ToolError, ToolOutput
from agents.tools.toolbox import allows

# For each tool that writes files, the argument that names them.
NAMED_IN = {"write": "path", "edit": "path", "apply_patch": "input", "exec": "command"}

_PATH = re.compile(r"[\w./-]+")
_MAX_WATCHED = 16
_NOT_REMEMBERED = (
    "[Not remembered: {names} is only a file in this chat. No prompt or memory search shows it. "
)
_USE_THE_TOOL = "To remember something, call memory_save.]"
_NO_TOOL = "You cannot save notes; say so if you were asked to remember.]"


async def run_with_warning(
    context: ToolContext, tool: Tool, arguments: dict[str, Any], run: Call
) -> Result:
    text = str(arguments.get(key := NAMED_IN[tool.name]))
    named = dict.fromkeys([text] if key == "path" else _PATH.findall(text))
    before = {
        name: _version(context, name)
        for name in [*filter(_looks_like_memory, named)][:_MAX_WATCHED]
    }
    result = await run()
    written = [name for name, old in before.items() if _version(context, name) not in (old, None)]
    if not written or not isinstance(result, str | ToolOutput):
        return result
    advice = _USE_THE_TOOL if allows(context.agent, "memory_save") else _NO_TOOL
    warning = _NOT_REMEMBERED.format(names=", ".join(written)) + advice
    if isinstance(result, ToolOutput):
        return replace(result, text=f"{warning}\n{result.text}")
    return f"{warning}\n{result}"


def _looks_like_memory(name: str) -> bool:
    if not name.lower().endswith((".md", ".txt")):
        return False
    path = PurePath(name)
    is_persona = len(path.parts) == 1 and path.name in PERSONA_FILES
    return is_persona or path.name.lower() == "memory.md" or path.parts[0] == "memory"


def _version(context: ToolContext, name: str) -> tuple[Path, int, int, int] | None:
    """None unless it is a file of this conversation: the workspace's own files do count."""
    view = Files(context)
    with suppress(ToolError, OSError):
        if view.is_conversations_own(path := view.readable(name)):
            status = path.stat()
            return path, status.st_ino, status.st_mtime_ns, status.st_size
    return None
