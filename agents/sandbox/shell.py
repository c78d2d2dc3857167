"""Runs an agent's commands, and holds its background processes."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agents.config import Agent
from agents.sandbox.commands import CommandRefused, permitted
from agents.sandbox.launch import launch
from agents.sandbox.network import PrivateNetwork, Streams, dial_listener
from agents.sandbox.programs import CANNOT_START
from agents.sandbox.running import STOPPED, RunningCommand
from agents.tools.output import cut
from agents.tools.tool import ToolContext, ToolError
from agents.tools.toolbox import is_denied, may_use_without_approval
from crewgate.phrases import Phrase, Reason

MAX_PROCESSES = 8
_LONGEST_COMMAND = 100_000
_KEEP_ENDED_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class CommandResult:
    code: int
    output: str  # shortened if long; it says so if a limit ended the command


@dataclass(frozen=True, slots=True)
class Process:
    command: str
    context: ToolContext
    running: RunningCommand


@dataclass
class _ShellSession:
    """One agent's background processes in one conversation."""

    processes: dict[str, Process] = field(default_factory=dict)
    network: PrivateNetwork | None = None
    starting: int = 0

    def alive(self) -> list[Process]:
        return [each for each in list(self.processes.values()) if not each.running.done.done()]


_sessions: dict[tuple[Path, str, str], _ShellSession] = {}
_ENDED = Phrase("ended: {why}", "已终止：{why}")
_numbers = itertools.count(1)


def _key(context: ToolContext) -> tuple[Path, str, str]:
    return context.folder, context.task.origin.scope, context.agent.id


def may_run(agent: Agent, command: str) -> bool:
    """Whether the agent could run this itself, with nobody's approval."""
    try:
        script_for(agent, command)
    except ToolError:
        return False
    return may_use_without_approval(agent, "exec")


def script_for(agent: Agent, command: str) -> str:
    if (
        not command.strip()
        or "\0" in command
        or len(command.encode(errors="replace")) > _LONGEST_COMMAND
    ):
        raise ToolError(
            Reason(
                f"give a command of at most {_LONGEST_COMMAND} bytes, with no NUL in it.",
                f"命令不能为空，最长 {_LONGEST_COMMAND} 字节，且不能包含 NUL。",
            )
        )
    try:
        return permitted(command, agent.commands)
    except CommandRefused as refusal:
        allowed = ", ".join(agent.commands or ()) or "nothing"
        raise ToolError(
            Reason(
                f"{refusal} Nothing was run. `commands` allows: {allowed}",
                f"{refusal.reason.zh}没有运行任何命令。"
                f"`commands` 允许：{'、'.join(agent.commands or ()) or '无'}",
            )
        ) from None


async def run_command(
    context: ToolContext, command: str, cwd: str = "", seconds: float | None = None
) -> CommandResult:
    """Run it in the sandbox, ignoring `commands` and `tools`. `ToolError` if it cannot start."""
    session = _sessions.get(_key(context))
    netns_prefix = await session.network.netns_prefix() if session and session.network else ()
    seconds = seconds or context.agent.sandbox.timeout
    running = launch(context, f"exec </dev/null; {command}", cwd, seconds, netns_prefix)
    try:
        await running.wait()
    finally:
        running.kill(STOPPED)
    output = new_output(context, running)
    if running.ended_by:
        output = f"{output}\n[{_ENDED(context.config.language, why=running.ended_by)}]".lstrip()
    return CommandResult(running.done.result(), output)


def new_output(context: ToolContext, running: RunningCommand) -> str:
    output = running.take().rstrip()
    if running.done.done() and not running.began and not running.ended_by:
        raise ToolError(CANNOT_START.reason(why=Reason.quoted(output[:300])))
    return cut(context, output)


def processes(context: ToolContext) -> dict[str, Process]:
    return _sessions.get(_key(context), _ShellSession()).processes


async def start_process(context: ToolContext, command: str, cwd: str) -> str:
    """Returns its id."""
    if is_denied(context.agent, "exec"):
        raise ToolError("`exec` is denied to you, and so is starting a process.")
    sandbox, script = context.agent.sandbox, script_for(context.agent, command)
    with _starting(context) as session:
        if len(session.alive()) + session.starting > MAX_PROCESSES:
            raise ToolError(f"you have {MAX_PROCESSES} processes running. Kill one first.")
        if sandbox.mode != "off" and not sandbox.network:
            session.network = session.network or PrivateNetwork()
        netns_prefix = await session.network.netns_prefix() if session.network else ()
        running = launch(context, script, cwd, sandbox.process_timeout, netns_prefix)
        session.processes[name := f"p{next(_numbers)}"] = Process(command, context, running)

    def forget() -> None:
        del session.processes[name]
        _drop_if_idle(context)

    def ended(_: object) -> None:
        _drop_if_idle(context)
        asyncio.get_running_loop().call_later(_KEEP_ENDED_SECONDS, forget)

    running.done.add_done_callback(ended)
    return name


@contextmanager
def _starting(context: ToolContext) -> Iterator[_ShellSession]:
    session = _sessions.setdefault(_key(context), _ShellSession())
    session.starting += 1
    try:
        yield session
    finally:
        session.starting -= 1
        _drop_if_idle(context)


def _drop_if_idle(context: ToolContext) -> None:
    session = _sessions.get(_key(context))
    if session and not session.starting and not session.alive():
        if session.network:
            session.network.close()
            session.network = None
        if not session.processes:
            del _sessions[_key(context)]


def live_processes(chosen: Callable[[ToolContext], bool]) -> list[Process]:
    """The live processes whose context is `chosen`. Safe to call from the store's thread."""
    return [
        each
        for session in list(_sessions.values())
        for each in session.alive()
        if chosen(each.context)
    ]


def end_processes(chosen: Callable[[ToolContext], bool], why: Reason) -> list[RunningCommand]:
    """Kill the processes that were started in a chosen context."""
    ending = [each.running for each in live_processes(chosen)]
    for running in ending:
        running.kill(why)
    return ending


async def open_port(context: ToolContext, port: int) -> Streams | None:
    """Connect to a server that this agent started in this conversation, if one has this port."""
    session = _sessions.get(_key(context))
    if session and session.network:
        return await session.network.dial(port)
    pids = [each.running.pid for each in session.alive()] if session else []
    return await dial_listener(pids, port) if pids else None
