"""One running program: its sandbox, its loopback, and the ACP connection to it."""

import asyncio
import logging
import os
import secrets
import shlex
import socket
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import acp
from acp import schema
from pydantic import ValidationError

from agents.coding.home import furnish, session_home
from agents.coding.launch_plan import SessionSetting
from agents.coding.loopback import Loopback
from agents.coding.presets import plan_launch
from agents.files import disk
from agents.files.view import as_tool_errors
from agents.models.providers import endpoint
from agents.sandbox import shell
from agents.sandbox.launch import ProgramSetup, launch
from agents.sandbox.running import STOPPED, RunningCommand
from agents.tools.tool import ToolContext
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason

T = TypeVar("T")
Block = schema.TextContentBlock | schema.ImageContentBlock

MCP_SERVER = "crewgate"
_LIFETIME = 30 * 86400.0  # its turns and its idleness are limited instead
_EXIT_SECONDS = 10.0
_LISTING_SECONDS = 30.0
_LONGEST_QUOTE = 300
_ENDED = Phrase("its program, {name}, ended ({how}){words}", "其程序 {name} 已退出（{how}）{words}")
_ERROR = Phrase("its program, {name}, reported an error: {words}", "其程序 {name} 报错：{words}")


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The SDK logs a traceback for each notification that it does not know. Qwen Code sends many."""
    return not (record.exc_info and isinstance(record.exc_info[1], acp.RequestError))


logging.getLogger("acp.connection").addFilter(_is_worth_logging)


class ProgramFailed(TaskFailed):
    """It crashed, hung or reported an error."""


class ProgramError(ProgramFailed):
    """It answered a request with an error, and is still running."""


class Listener(Protocol):
    def on_update(self, update: object) -> None: ...

    async def on_permission(self, call: schema.ToolCallUpdate) -> bool: ...


class _Client:
    """Our side of the protocol. With no listener it ignores updates and permits nothing."""

    listener: Listener | None = None

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if self.listener:
            self.listener.on_update(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        # Never "always": the program would stop asking.
        once = next((each for each in options if each.kind == "allow_once"), None)
        if self.listener and await self.listener.on_permission(tool_call) and once:
            allowed = schema.AllowedOutcome(outcome="selected", option_id=once.option_id)
            return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def ext_notification(self, method: str, params: dict[str, Any]) -> None:
        """Programs send notifications of their own."""


class Program:
    def __init__(self, context: ToolContext) -> None:
        assert context.agent.runtime
        self.context, self.name = context, context.agent.runtime.name
        self.loopback, self.session = Loopback(), ""
        self._client, self._stack = _Client(), AsyncExitStack()
        self._running: RunningCommand | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def is_alive(self) -> bool:
        return bool(self._running and not (self._running.done.done() or self._running.ended_by))

    @property
    def takes_images(self) -> bool:
        return bool(self._can.prompt_capabilities and self._can.prompt_capabilities.image)

    def listen(self, listener: Listener | None) -> None:
        self._client.listener = listener

    async def start(self, instructions: str) -> None:
        """Raises `ToolError` if the sandbox cannot be set up. Call `close` whatever happens."""
        context, stack = self.context, self._stack
        network = await stack.enter_async_context(shell.loopback(context))
        listener = stack.enter_context(await network.listen())
        self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await self.loopback.start(listener)
        stack.push_async_callback(self.loopback.close)

        provider, _, model = (context.agent.model or "").partition("/")
        api = endpoint(provider, context.config.providers.get(provider), {}).wire_api
        home = session_home(context)
        setting = SessionSetting(
            self._url, self.loopback.token, api, model, home, context.home, instructions
        )
        self.plan = plan = plan_launch(context.agent, setting, context.folder)
        with as_tool_errors("the program's home"):
            furnish(context, plan)
            _set_aside(context.home, plan.set_aside)

        # One socket each way, since some programs take input on their output for its end.
        with ExitStack() as theirs:
            (to_it, its_input), (from_it, its_output) = socket.socketpair(), socket.socketpair()
            stack.enter_context(to_it), stack.enter_context(from_it)
            i, o = (theirs.enter_context(each).fileno() for each in (its_input, its_output))
            script = f"exec {shlex.join(plan.argv)} <&{i} >&{o} {i}<&- {o}>&-"
            setup = ProgramSetup(home, plan.env, plan.mounts, plan.path, (i, o))
            self._running = launch(context, script, "", _LIFETIME, network, setup)
        stack.push_async_callback(self._running.wait)
        _, writer = await asyncio.open_connection(sock=to_it)
        stack.callback(writer.close)
        reader, unused = await asyncio.open_connection(sock=from_it)
        stack.callback(unused.close)
        self._agent = acp.connect_to_agent(
            cast("acp.Client", self._client), writer, reader, use_unstable_protocol=True
        )
        stack.push_async_callback(self._disconnect)
        hello = await self._ask(self._agent.initialize(acp.PROTOCOL_VERSION))
        self.version = hello.agent_info.version if hello.agent_info else ""
        self._can = hello.agent_capabilities or schema.AgentCapabilities()

    async def open_session(self, known: str = "") -> bool:
        """Resume the `known` session if it can, else make a new one. Returns whether it resumed."""
        given: dict[str, Any] = {"cwd": str(self.context.home), "mcp_servers": self._mcp_servers()}
        given |= self.plan.session_meta
        can_resume = self._can.session_capabilities and self._can.session_capabilities.resume
        if known and (can_resume or self._can.load_session):
            resume = self._agent.resume_session if can_resume else self._agent.load_session
            with suppress(ProgramError):
                await self._ask(resume(session_id=known, **given))
                self.session = known
        if not self.session:
            self.session = (await self._ask(self._agent.new_session(**given))).session_id
        if self.plan.mode:
            await self._ask(self._agent.set_session_mode(self.session, self.plan.mode))
        if self.plan.lists_tools_late:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.loopback.has_listed.wait(), _LISTING_SECONDS)
        return self.session == known

    async def prompt(self, blocks: Sequence[Block]) -> str:
        """Returns why it stopped."""
        return (await self._ask(self._agent.prompt(self.session, list(blocks)))).stop_reason

    async def cancel(self) -> None:
        with suppress(ConnectionError):
            await self._agent.cancel(self.session)

    def kill(self) -> None:
        """End every process of it, at once."""
        self.listen(None)
        if self._running:
            self._running.kill(STOPPED)

    async def close(self) -> None:
        self.kill()
        self._closing = self._closing or asyncio.create_task(self._stack.aclose())
        await asyncio.shield(self._closing)

    async def _disconnect(self) -> None:
        with suppress(ConnectionError):
            await self._agent.close()

    def _mcp_servers(self) -> list[schema.HttpMcpServer]:
        takes_http = self._can.mcp_capabilities and self._can.mcp_capabilities.http
        if self.plan.has_tools or not takes_http:
            return []
        header = schema.HttpHeader(name="Authorization", value=f"Bearer {self.loopback.token}")
        url = f"{self._url}/mcp"
        return [schema.HttpMcpServer(type="http", name=MCP_SERVER, url=url, headers=[header])]

    async def _ask(self, request: Awaitable[T]) -> T:
        try:
            return await request
        except acp.RequestError as error:
            words = self._quote(f"{error} {error.data or ''}")
            raise ProgramError(_ERROR.reason(name=self.name, words=words)) from None
        except ValidationError:
            words = Reason("its answer is not valid ACP", "其应答不符合 ACP 协议")
            raise ProgramError(_ERROR.reason(name=self.name, words=words)) from None
        except ConnectionError:
            raise await self._crash() from None

    async def _crash(self) -> ProgramFailed:
        running = self._running
        assert running
        await running.wait(_EXIT_SECONDS)
        if running.done.done() and not running.ended_by:
            code = running.done.result()
            how = Reason(f"exit code {code}", f"退出码 {code}")
        else:
            how = running.ended_by or Reason("it closed its output", "输出已关闭")
        output = shell.new_output(self.context, running)
        words = self._quote(output[-_LONGEST_QUOTE:]) if output else None
        said = Reason(f": {words.en}", f"：{words.zh}") if words else ""
        # One that cannot even open a session will do no better next time.
        reason = _ENDED.reason(name=self.name, how=how, words=said)
        return ProgramFailed(reason, retry=bool(self.session))

    def _quote(self, text: str) -> Reason:
        text = text.replace(self.loopback.token, "***")
        return Reason.quoted(" ".join(text.split())[:_LONGEST_QUOTE])


def _set_aside(folder: Path, names: Sequence[str]) -> None:
    with disk.open_folder(folder, create=True) as inside:
        for name in names:
            with suppress(FileNotFoundError):
                unused = f"{name}.unused-{secrets.token_hex(3)}"
                os.rename(name, unused, src_dir_fd=inside, dst_dir_fd=inside)
