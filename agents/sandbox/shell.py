"""Runs an agent's commands, and holds its background processes."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agents.config import Agent
from agents.sandbox import host_requests
from agents.sandbox.commands import CommandRefused, permitted
from agents.sandbox.launch import launch
from agents.sandbox.loopback import Loopback, open_loopback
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
    refused: tuple[str, ...] = ()  # hosts, which `output` names too


@dataclass(frozen=True, slots=True)
class Process:
    command: str
    context: ToolContext
    running: RunningCommand
    refused: list[str]  # hosts, so far


@dataclass
class _ShellSession:
    """One agent's background processes in one conversation."""

    processes: dict[str, Process] = field(default_factory=dict)
    network: PrivateNetwork | None = None
    starting: int = 0
    holders: int = 0  # of its network

    def alive(self) -> list[Process]:
        return [each for each in list(self.processes.values()) if not each.running.done.done()]


_sessions: dict[tuple[Path, str, str], _ShellSession] = {}
_ENDED = Phrase("ended: {why}", "已终止：{why}")
_REFUSED = Phrase(
    "The sandbox refused {host}: it is not in `sandbox.network`.",
    "沙箱拒绝了对 {host} 的访问：它不在 `sandbox.network` 中。",
)
_ADMIN = {
    "asked": Phrase("An admin has been asked to allow it.", "已请管理员放行。"),
    "rejected": Phrase("An admin has declined to allow it.", "管理员已拒绝放行。"),
}
_closing: set[asyncio.Task[None]] = set()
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


@asynccontextmanager
async def loopback(context: ToolContext, *, ask_admin: bool = True) -> AsyncIterator[Loopback]:
    """The agent's loopback in this conversation, with the proxy if it has one, until the exit."""
    session = _sessions.setdefault(_key(context), _ShellSession())
    session.holders += 1
    try:
        network = None
        if context.agent.sandbox.has_private_network:
            network = session.network = session.network or PrivateNetwork()
        async with open_loopback(context, network, ask_admin=ask_admin) as opened:
            yield opened
    finally:
        session.holders -= 1
        _drop_if_idle(context)


async def run_command(
    context: ToolContext, command: str, cwd: str = "", seconds: float | None = None
) -> CommandResult:
    """Run it in the sandbox, ignoring `commands` and `tools`. `ToolError` if it cannot start."""
    ask_admin = context.refused_hosts is None
    session, sandbox = _sessions.get(_key(context)), context.agent.sandbox
    async with AsyncExitStack() as stack:
        joined = Loopback()
        if sandbox.hosts is not None or (session and session.network):
            joined = await stack.enter_async_context(loopback(context, ask_admin=ask_admin))
        script = f"exec </dev/null; {command}"
        running = launch(context, script, cwd, seconds or sandbox.timeout, joined)
        try:
            await running.wait()
        finally:
            running.kill(STOPPED)
    output = new_output(context, running)
    if running.ended_by:
        output = f"{output}\n[{_ENDED(context.config.language, why=running.ended_by)}]".lstrip()
    if joined.refused:
        output = (output + await refusal_notes(context, joined.refused)).lstrip("\n")
    if context.refused_hosts is not None:
        context.refused_hosts.extend(joined.refused)
    return CommandResult(running.done.result(), output, tuple(joined.refused))


async def refusal_notes(context: ToolContext, hosts: Sequence[str]) -> str:
    """Lines to add to a command's output, since few programs say which host they were refused."""
    notes, language = "", context.config.language
    for host in list(hosts):
        state = await context.store.run(host_requests.state_of, context.task, host)
        admin = f" {_ADMIN[state](language)}" if state in _ADMIN else ""
        notes += f"\n[{_REFUSED(language, host=host)}{admin}]"
    return notes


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
        async with AsyncExitStack() as stack:
            joined = await stack.enter_async_context(loopback(context))
            running = launch(context, script, cwd, sandbox.process_timeout, joined)
            held = stack.pop_all()
        name = f"p{next(_numbers)}"
        session.processes[name] = Process(command, context, running, joined.refused)

    def forget() -> None:
        del session.processes[name]
        _drop_if_idle(context)

    def ended(_: object) -> None:
        _closing.add(closing := asyncio.create_task(held.aclose()))
        closing.add_done_callback(_closing.discard)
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
    if session and not (session.starting or session.holders or session.alive()):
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
