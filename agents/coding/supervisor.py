"""Follows a program through a turn: answers its requests, records its work, and interrupts it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from acp import schema

from agents.coding.call_log import add_call, open_calls
from agents.coding.program import Block, Program, ProgramError, ProgramFailed
from agents.coding.program_calls import ProgramCall, Update
from agents.models.errors import RequestRefused
from agents.silence import without_silence_so_far
from agents.tool_calls import ERROR, SKIPPED, record_result, run_tool
from agents.tools.tool import Defer, Tool, ToolError, ToolOutput
from agents.tools.toolbox import needs_approval
from agents.turn import NeedsApproval, Turn, out_of_steps
from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase
from store.journal_entries import RepairEntry, ResultEntry, StartedEntry

T = TypeVar("T")

STEPS = 200  # in place of the default of `limits.steps_per_turn`: coding takes many small steps
_TICK = 0.25
_CANCEL_SECONDS = 5.0
_UPDATE_SECONDS = 5.0  # a call's end and the next model call come by two ways, in either order
_HUNG = Phrase(
    "its program, {name}, did nothing for {seconds:g} s, and was ended",
    "其程序 {name} 已 {seconds:g} 秒没有任何动静，已被结束",
)
_REFUSED = "[Your call `{name}` was not run: {why} Go on without it.]"


def served_tools(turn: Turn) -> dict[str, Tool]:
    """A program has file and shell tools of its own."""
    own = ("group:fs", "group:runtime")
    return {name: tool for name, tool in turn.offer.tools.items() if tool.group not in own}


class Supervisor:
    """The `ServedTurn` of a program's loopback, and the `Listener` of its connection."""

    def __init__(self, turn: Turn, program: Program, note_progress: Callable[[], None]) -> None:
        """`note_progress` notes, for the next commit, that the program knows the journal so far."""
        self.context, self.journal, self.models = turn.context, turn.journal, turn.models
        self.tools = served_tools(turn)
        self.waiting: dict[str, Defer | NeedsApproval] = {}
        self.text = ""  # since its last tool call
        self.said: list[str] = []  # before that
        self._turn, self._program, self._note_progress = turn, program, note_progress
        self._calls: dict[str, ProgramCall] = {}
        self._lead = ""  # what it said before the call that is recorded next
        self._refused: list[str] = []
        self._interrupted, self._stopped = asyncio.Event(), asyncio.Event()
        self._failure: BaseException | None = None
        self._refusal: RequestRefused | None = None
        self._steps = self._our_calls = 0
        self._is_prompted = self._is_heard = self._has_news = self._has_answered = False
        self._last_sign = time.monotonic()

    async def watch(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Await a request to the program. None if it was interrupted."""
        self._last_sign = time.monotonic()
        request = asyncio.create_task(work)
        interruption = asyncio.create_task(self._interrupted.wait())
        try:
            while not (request.done() or interruption.done()):
                await asyncio.wait(
                    [request, interruption], timeout=_TICK, return_when=asyncio.FIRST_COMPLETED
                )
                await self._save()
                self._check_for_a_hang()
            if not self._interrupted.is_set():
                return request.result()
            await self._wind_down(request)
            if self._failure:
                raise self._failure
            return None
        finally:
            request.cancel()
            interruption.cancel()
            self._stopped.set()

    async def prompt(self, blocks: Sequence[Block]) -> str | None:
        """Returns why the program stopped, or None if it must be told more before it goes on."""
        self._count_step()
        self._steps -= 1  # its first model call is the same step
        steps, self.text, self._is_heard = self._steps, "", False
        self._refusal, self._has_answered = None, False
        self._interrupted.clear()
        self._stopped.clear()
        self._is_prompted = True
        self._program.listen(self)
        try:
            reason = await self.watch(self._program.prompt(blocks))
        except ProgramError:
            if not self._refusal:
                raise
        finally:
            self._is_prompted = False
            self._program.listen(None)
        # Some programs give it as their answer. One that we interrupted might have got past it.
        if self._refusal and not self._interrupted.is_set():
            raise self._refusal
        self._steps, self._is_heard = max(self._steps, steps + 1), True
        for call in self._calls.values():
            if reason and call.key and not call.is_closed:
                self._close(call)
        self._calls.clear()
        self._note_progress()
        await self.journal.flush()
        self._is_heard = False
        for text in self._refused:
            self.journal.add(RepairEntry(text))
        self._refused.clear()
        return reason

    # What the program's connection reports.

    def on_update(self, update: object) -> None:
        self._last_sign = time.monotonic()
        watcher = self._turn.watcher
        if isinstance(update, schema.AgentMessageChunk):
            if isinstance(update.content, schema.TextContentBlock):
                self.text += update.content.text
                if watcher and self._turn.streams and not self._refusal:
                    watcher.text(without_silence_so_far(self.text))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            call = self._updated(update)
            if call.has_ended and not (call.is_ours or call.is_closed):
                self._record(call)
                self._close(call)

    async def on_permission(self, request: schema.ToolCallUpdate) -> bool:
        self._last_sign = time.monotonic()
        call = self._updated(request)
        with self._failing_the_turn():
            if not self._interrupted.is_set() and (call.is_ours or await self._permits(call)):
                return True
        call.is_closed = True
        await self._program.cancel()  # before it hears the answer, or it would ask its model again
        return False

    # What its loopback asks.

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        if name not in self.tools or not (tool := self._turn.offer.find(name)):
            raise ToolError(f"you have no tool `{name}`.")
        entry = None
        if self._is_prompted and not self._interrupted.is_set():
            self._our_calls += 1
            try:
                with self._failing_the_turn():
                    entry = await self._run_ours(tool, arguments)
            finally:
                self._our_calls -= 1
                self._last_sign = time.monotonic()
        if entry is None:
            await self._stopped.wait()
            raise ToolError("this call has no result yet. You will be told of it.")
        if entry.status != "done":
            raise ToolError(entry.text.removeprefix(ERROR))
        return ToolOutput(entry.text, entry.images)

    async def before_model_call(self) -> bool:
        self._last_sign = time.monotonic()
        with self._failing_the_turn():
            self._count_step()
            if self._is_prompted and self._is_heard and await self._is_overtaken():
                self._interrupted.set()
        if self._interrupted.is_set():
            await self._stopped.wait()  # by then it has dropped the call, and sees no error
            return False
        return True

    def model_progress(self, *, has_answered: bool) -> None:
        self._last_sign, self._refusal, self._has_answered = time.monotonic(), None, has_answered
        if self._is_prompted and not self._is_heard:
            self._is_heard = self._has_news = True

    def model_failed(self, error: RetryLater | TaskFailed, *, is_aside: bool = False) -> None:
        self._last_sign = time.monotonic()
        if not isinstance(error, RequestRefused):
            self._fail(error)
        elif not (is_aside and self._has_answered):
            self._refusal = error  # the program may get past it, as by shortening its history

    def _updated(self, update: Update) -> ProgramCall:
        if not (call := self._calls.get(update.tool_call_id)):
            call = self._calls[update.tool_call_id] = ProgramCall()
            self._end_text()
        call.update(update)
        return call

    def _end_text(self) -> None:
        if text := self.text.strip():
            self.said.append(text)
            self._lead = f"{self._lead}\n\n{text}".strip()
        self.text = ""

    def _add_call(self, name: str, arguments: dict[str, Any]) -> str:
        text, self._lead, self._has_news = self._lead, "", True
        key = add_call(self.journal, self.context.agent.model or "", text, name, arguments)
        self._turn.steering.answer(text)
        if self._turn.watcher:
            self._turn.watcher.tool(name)
        return key

    def _record(self, call: ProgramCall) -> None:
        if not call.key:
            call.recorded = call.arguments
            approved = open_calls(self.journal).approved
            same = (c.key for c in approved if (c.name, c.arguments) == (call.name, call.recorded))
            call.key = next(same, "") or self._add_call(call.name, call.recorded)
            call.is_approved = any(each.key == call.key for each in approved)
            if not call.needs_approval(self.context.agent) or call.is_approved:
                self.journal.add(StartedEntry(call.key))
                self._has_news = True

    def _close(self, call: ProgramCall, why_not_run: str = "") -> None:
        entry = ResultEntry(why_not_run or call.output, call=call.key)
        entry.text = entry.text.encode(errors="replace").decode()
        entry.status = "skipped" if why_not_run else "failed" if call.status == "failed" else "done"
        self.journal.add(entry)
        call.is_closed = self._has_news = True

    async def _permits(self, call: ProgramCall) -> bool:
        agent = self.context.agent
        must_ask = call.needs_approval(agent)
        if must_ask and call.key and (call.is_closed or call.recorded != call.arguments):
            if not call.is_closed:
                self._close(call, "Not run in this form.")
            call.key, call.is_closed = "", False
        self._record(call)
        try:
            call.check(agent)
        except ToolError as error:
            self._close(call, f"{ERROR}{error}")
            self._refused.append(_REFUSED.format(name=call.name, why=error))
            self._interrupted.set()
            return False
        if must_ask and not call.is_approved:
            self.waiting[call.key] = NeedsApproval(call.name, call.arguments)
            self._interrupted.set()
            return False
        await self.journal.flush()
        call.is_approved = False  # it is used up
        return True

    async def _run_ours(self, tool: Tool, arguments: dict[str, Any]) -> ResultEntry | None:
        """None if the turn must wait for it."""
        self._end_text()
        key = self._add_call(tool.name, arguments)
        if await self._turn.steering.is_waiting():
            return await record_result(self.journal, key, SKIPPED, "skipped")
        if needs_approval(self.context.agent, tool):
            self.waiting[key] = NeedsApproval(tool.name, arguments)
        elif isinstance(
            result := await run_tool(self.context, self.journal, key, tool, arguments), Defer
        ):
            self.waiting[key] = result
        else:
            entry = await record_result(self.journal, key, result)
            self._has_news = True
            return entry
        self._interrupted.set()
        return None

    async def _is_overtaken(self) -> bool:
        """Whether a message waits, and the program is between two steps."""
        if not await self._turn.steering.is_waiting():
            return False
        deadline = time.monotonic() + _UPDATE_SECONDS
        while any(not call.calls_model for call in self._running()):
            if time.monotonic() > deadline:
                for call in self._running():
                    call.calls_model = True
            await asyncio.sleep(_TICK)
        return not (self._running() or self._our_calls)

    def _running(self) -> list[ProgramCall]:
        return [c for c in self._calls.values() if not (c.has_ended or c.is_closed or c.is_ours)]

    async def _save(self) -> None:
        for call in self._running():
            if call.given or call.diffs or call.status == "in_progress":
                self._record(call)
        if self._has_news:
            self._has_news = False
            if self._is_heard:
                self._note_progress()
            await self.journal.flush()

    async def _wind_down(self, request: asyncio.Task[Any]) -> None:
        """Let our own tools finish, and the program store its session."""
        while self._our_calls and not self._failure:
            await asyncio.sleep(_TICK)
        if self._is_prompted and not request.done():
            await self._program.cancel()
            await asyncio.wait([request], timeout=_CANCEL_SECONDS)
        if not request.done() or isinstance(request.exception(), ProgramFailed):
            self._program.kill()

    def _check_for_a_hang(self) -> None:
        if self._program.loopback.busy or self._our_calls:  # these have limits of their own
            self._last_sign = time.monotonic()
        seconds = self.context.config.limits.coding_agent_silence
        if self._running():
            seconds += self.context.agent.sandbox.timeout
        if time.monotonic() - self._last_sign > seconds:
            raise ProgramFailed(_HUNG.reason(name=self._program.name, seconds=seconds))

    def _count_step(self) -> None:
        limits = self.context.config.limits
        limit = limits.steps_per_turn if "steps_per_turn" in limits.model_fields_set else STEPS
        self._steps += 1
        if self._steps > limit:
            raise out_of_steps(limit)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._interrupted.set()

    @contextmanager
    def _failing_the_turn(self) -> Iterator[None]:
        """For code that the program calls, whose errors would otherwise go to the program."""
        try:
            yield
        except Exception as error:
            self._fail(error)
