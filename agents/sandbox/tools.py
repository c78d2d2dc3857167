"""`exec` and `process`."""

import re
from collections.abc import Collection
from typing import Literal

from agents.sandbox import host_requests, shell
from agents.shared_turns import not_in_this_turn
from agents.tools.tool import Defer, ToolContext, ToolError, ToolOutput, Toolset, make_tool
from crewgate.phrases import Reason

_FIRST_OUTPUT_SECONDS = 1.0
_LONGEST_WAIT = 120
_SLEEPS = re.compile(r"\bsleep\s+\d")


async def exec(context: ToolContext, command: str, cwd: str = "") -> ToolOutput | Defer:
    """Run a shell command and wait for it. Whatever it leaves running is ended."""
    context = host_requests.collecting(context)
    ran = await shell.run_command(context, shell.script_for(context.agent, command), cwd)
    text = f"{ran.output}\n[exit code {ran.code}]".lstrip("\n")
    if wait := await host_requests.ask_collected(context, text if ran.code else ""):
        return wait
    return ToolOutput(text, waited=bool(_SLEEPS.search(command)))


async def process(
    context: ToolContext,
    action: Literal["start", "poll", "write", "kill", "list"] = "start",
    command: str = "",
    cwd: str = "",
    id: str = "",
    input: str = "",
    wait: float = _FIRST_OUTPUT_SECONDS,
) -> str | ToolOutput:
    """Background commands. `start` one; by `id`, `poll` its new output, `write` it `input`, or
    `kill` it. Waits up to `wait` seconds. Your commands and browser reach its ports on localhost.
    """
    if action == "start":
        id = await shell.start_process(context, command, cwd)
    known = shell.processes(context)
    if action == "list":
        lines = (f"{name} [{p.running.state}] {p.command[:200]}" for name, p in known.items())
        return "\n".join(lines) or "No processes."
    if id not in known:
        raise ToolError(f"you have no process `{id[:40]}`. A restart of the gateway ends them all.")
    running, owner = known[id].running, known[id].context.task.origin
    if action in ("write", "kill") and not context.task.origin.controls(owner):
        who = f"{owner.sender.name} or an admin" if owner.sender else "an admin"
        why = f"{id} was started for someone else. Only {who} may ask for that."
        raise await context.store.run(not_in_this_turn, context, why)
    if action == "write":
        if context.agent.commands is not None and "*" not in context.agent.commands:
            raise ToolError("input cannot be matched against `commands`, so it is not allowed.")
        if not running.send(input):
            raise ToolError(f"{id} did not take all of the input.")
    if action == "kill":
        running.kill(Reason("killed", "已被结束"))
    await running.wait(None if action == "kill" else min(max(0, wait), _LONGEST_WAIT))
    text = f"{id} [{running.state}]\n{shell.new_output(context, running)}".rstrip()
    text += await shell.refusal_notes(context, known[id].refused)
    return ToolOutput(text, waited=action == "poll" and not running.done.done())


class CommandTools(Toolset):
    def __init__(self) -> None:
        self._tools = [
            make_tool(exec, "group:runtime", exact=True),
            make_tool(process, "group:runtime"),
        ]

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        if not (context.agent.runtime or "exec" in offered or "process" in offered):
            return ""
        agent, lines = context.agent, []
        if (hosts := agent.sandbox.hosts) is not None:
            lines.append(
                f"Commands reach these hosts, through $HTTPS_PROXY: {', '.join(hosts) or 'none yet'}. "
                "If one tries another, an admin is asked to allow it. Each has a /tmp of its own."
            )
        elif agent.sandbox.has_private_network:
            lines.append("Commands have no network, and each has a /tmp of its own.")
        if agent.commands is not None:
            lines.append(f"You may run only: {', '.join(agent.commands) or 'nothing'}.")
        if agent.env:
            lines.append(f"Variables set for commands: {', '.join(agent.env)}.")
        return " ".join(lines)
