"""One turn: ask the model, run its tools, repeat. It picks up wherever its journal stops."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from pydantic_ai.messages import ModelResponse, ToolCallPart

from agents.journal import Journal
from agents.models.call_markup import before_call_markup, has_call_markup
from agents.models.messages import response_entry, response_of
from agents.models.model_call import ModelAnswer, ModelCall
from agents.models.normalize import normalized
from agents.models.pool import Models
from agents.models.providers import SCRIPT
from agents.models.reasoning import visible_text
from agents.output import OutputFormat, SchemaMismatch
from agents.refusals import ask_past_refusals
from agents.repetition import END_AT, repetition_in
from agents.silence import is_silence, without_silence_so_far
from agents.steering import Steering
from agents.tool_calls import INTERRUPTED, SKIPPED, record_result, run_tool
from agents.tools.tool import Defer, Result, Tool, ToolContext, ToolError
from agents.tools.toolbox import OfferedTools, must_wait_for, needs_approval
from agents.unseen_pictures import tell_of_unseen_pictures
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason
from store.journal_entries import (
    ApprovedEntry,
    InputEntry,
    RepairEntry,
    ResponseEntry,
    ResultEntry,
    StartedEntry,
    SteeringEntry,
    of_type,
)
from store.tasks import TurnPayload

_MAX_AT_ONCE = 16  # of one response's calls
_REPEATING = (
    "[You have made the same `{tool}` call {times} times, with the same result. Repeating it will "
    "end your turn. Do something else, or answer with what you know. To poll, wait between calls.]"
)
_NOT_A_CALL = (
    "[You wrote a tool call as text, and it was not run. Make a real call, or answer without one. "
    "To show such markup, put it in a code block.]"
)
_SCHEMA_MISMATCH = (
    "[Your answer does not fit the schema: {fault}. Answer again, with only the JSON.]"
)
_CUT_SHORT = Phrase("*(Cut short at `max_tokens`.)*", "*（已达到 `max_tokens`，回答被截断。）*")


class TurnWatcher(Protocol):
    """Shows someone a turn while it runs. It never blocks and never raises."""

    @property
    def streams(self) -> bool:
        """Whether it wants the text as it is written."""

    def text(self, so_far: str) -> None: ...

    def tool(self, name: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    scripted: bool


@dataclass(frozen=True, slots=True)
class NeedsApproval:
    """A call that runs only once a person has approved it."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Suspended:
    calls: dict[str, Defer | NeedsApproval]


@dataclass(frozen=True, slots=True)
class Turn:
    context: ToolContext
    journal: Journal
    models: Models
    instructions: str
    offer: OfferedTools
    steering: Steering
    watcher: TurnWatcher | None = None

    @property
    def output_format(self) -> OutputFormat:
        agent, schema = self.context.agent, TurnPayload.of(self.context.task).schema
        return OutputFormat.of(
            agent.output_format, agent.output_schema if schema is None else schema
        )

    @property
    def streams(self) -> bool:
        return bool(self.watcher and self.watcher.streams and self.output_format.schema is None)

    async def run(self, *, resumed: bool) -> Reply | Suspended:
        """The last response is left for the caller to commit with what follows from it."""
        if not of_type(InputEntry, self.journal.this_turn()):
            await self.journal.reload()  # it was summarised while this turn waited
        agent, limit = self.context.agent, self.context.config.limits.steps_per_turn
        output_format = self.output_format
        prompt = ModelCall(
            agent,
            "\n\n".join(filter(None, (self.instructions, self.offer.brief, output_format.brief))),
            tuple(self.offer.tools.values()),
            on_text=self._show if self.streams else None,
            is_formatted=bool(output_format.brief),
        )
        responses = of_type(ResponseEntry, self.journal.this_turn())
        step = responses[-1].step if responses else 0
        response = response_of(responses[-1]) if responses else None
        # A chat's new turn has just been given all that there is.
        is_new = self.context.task.parent is None and self.context.task.turn == 1 and not resumed
        while True:
            if response and (waiting := await self._run_tools(step, response)):
                return Suspended(waiting)
            if response and response.tool_calls:
                await self._check_for_a_loop()
            if response or not is_new:
                await self.steering.deliver()
            turn = self.journal.this_turn()
            is_held = response and not response.tool_calls and isinstance(turn[-1], ResponseEntry)
            if response and is_held and (reply := await self._reply(response, output_format)):
                return reply  # what it was held back for has been withdrawn
            if step >= limit + len(of_type(SteeringEntry, turn)):
                raise out_of_steps(limit)
            answer, step = await self._ask(prompt, output_format), step + 1
            if isinstance(answer, str):
                return Reply(answer, scripted=False)
            response = normalized(answer.response, self.offer.tools, self._call_ids())
            self.journal.add(response_entry(response, step, answer))
            if answer.without_images:
                language = self.context.config.language
                tell_of_unseen_pictures(self.journal, prompt.agent.label, language)
            if response.tool_calls:
                self.steering.answer(before_call_markup(visible_text(response)))
            elif reply := await self._reply(response, output_format):
                if output_format.schema is None and not TurnPayload.of(self.context.task).speaks:
                    self.steering.answer(reply.text, is_last=True)
                return reply

    def _show(self, so_far: str) -> None:
        if self.watcher:
            self.watcher.text(without_silence_so_far(before_call_markup(so_far)))

    async def _ask(self, prompt: ModelCall, output_format: OutputFormat) -> ModelAnswer | str:
        """The next response, or the answer that the model gave beside its tool calls.

        A model that has answered already may return nothing more, however often it is asked.
        """
        language = self.context.config.language
        task, limits = self.context.task, self.context.config.limits
        if task.attempt.failures >= TurnPayload.of(task).retries_or(
            limits.retries
        ):  # the last attempt
            prompt = replace(prompt, empty_is_refusal=not self._text_beside_calls(output_format))
        for last_try in (False, True):
            try:
                return await ask_past_refusals(self.models, prompt, self.journal, language)
            except TaskFailed as failure:
                if not failure.retry or not (text := self._text_beside_calls(output_format)):
                    raise
                if last_try:
                    break
        return text

    def _text_beside_calls(self, output_format: OutputFormat) -> str:
        responses = map(response_of, of_type(ResponseEntry, self.journal.this_turn()))
        texts = [visible_text(response) for response in responses if response.tool_calls]
        try:
            return output_format.fit("\n\n".join(dict.fromkeys(filter(None, texts))))
        except SchemaMismatch:
            return ""

    def _call_ids(self) -> Iterator[str]:
        for entry in of_type(ResponseEntry, self.journal.entries):
            yield from (call.id for call in entry.tool_calls())

    async def _check_for_a_loop(self) -> None:
        turn = self.journal.this_turn()
        steered = max((entry.id for entry in of_type(SteeringEntry, turn)), default=0)
        loop = repetition_in([entry for entry in turn if entry.id > steered])
        if isinstance(turn[-1], RepairEntry) or not loop:
            return
        if loop.times >= END_AT:
            raise TaskFailed(
                Reason(
                    f"it made the same `{loop.tool}` call {loop.times} times, with the same result",
                    f"重复了 {loop.times} 次相同的 `{loop.tool}` 调用，结果都一样",
                )
            )
        text = _REPEATING.format(tool=loop.tool, times=loop.times)
        self.journal.add(RepairEntry(text, fault="repetition"))
        await self.journal.flush()

    async def _reply(self, response: ModelResponse, output_format: OutputFormat) -> Reply | None:
        """None if the model has been asked to repair its answer."""
        text = visible_text(response)
        if has_call_markup(text):
            reason = Reason(
                "it wrote a tool call as text; its server must be set up for tool calls",
                "模型把工具调用写成了普通文本，需要在模型服务端开启工具调用",
            )
            return await self._ask_for_repair(RepairEntry(_NOT_A_CALL, fault="markup"), reason)
        is_silent = is_silence(text) and TurnPayload.of(self.context.task).schema is None
        try:
            text = text if is_silent else output_format.fit(text)
        except SchemaMismatch as error:
            reason = Reason(
                f"its answer does not fit the schema: {error.unquoted}",
                f"回答不符合 schema：{error.unquoted.zh}",
            )
            repair = RepairEntry(_SCHEMA_MISMATCH.format(fault=error), fault="schema")
            return await self._ask_for_repair(repair, reason)
        if response.finish_reason == "length" and output_format.schema is None:
            text += f"\n\n{_CUT_SHORT(self.context.config.language)}"
        return Reply(text, response.provider_name == SCRIPT)

    async def _ask_for_repair(self, repair: RepairEntry, reason: Reason) -> None:
        """Each attempt at the task may repair a kind of fault once. The second time, it fails."""
        earlier = sum(
            e.fault == repair.fault for e in of_type(RepairEntry, self.journal.this_turn())
        )
        self.journal.add(repair)
        if earlier % 2:
            await self.journal.flush()
            raise TaskFailed(reason, retry=bool(TurnPayload.of(self.context.task).retries))

    async def _run_tools(
        self, step: int, response: ModelResponse
    ) -> dict[str, Defer | NeedsApproval]:
        turn = self.journal.this_turn()
        approved = {entry.call for entry in of_type(ApprovedEntry, turn)}
        started = {entry.call for entry in of_type(StartedEntry, turn)}
        finished = {entry.call for entry in of_type(ResultEntry, turn)}
        calls = {f"{step}.{index}": call for index, call in enumerate(response.tool_calls)}
        waiting: dict[str, Defer | NeedsApproval] = {}
        agent, slots = self.context.agent, asyncio.Semaphore(_MAX_AT_ONCE)
        may_skip = approved.isdisjoint(calls)  # what a person has approved is carried out
        is_overtaken = await self.steering.is_waiting()  # this commits the response too

        async def run_call(key: str, tool: Tool | None, earlier: list[asyncio.Task[bool]]) -> bool:
            """False if it has no result yet."""
            must_ask = tool and key not in approved and needs_approval(agent, tool)
            if not all([await each for each in earlier]) and not must_ask:
                return False  # it runs once a person has decided on the earlier call
            if key in started:
                await record_result(self.journal, key, INTERRUPTED, "cut_off")
                return True
            if may_skip and (is_overtaken or (earlier and await self.steering.is_waiting())):
                await record_result(self.journal, key, SKIPPED, "skipped")
                return True
            async with slots:
                result = await self._call(key, calls[key], tool, bool(must_ask))
            if isinstance(result, Defer | NeedsApproval):
                waiting[key] = result
                return False
            await record_result(self.journal, key, result)
            return True

        running: dict[asyncio.Task[bool], str] = {}
        for key, call in calls.items():
            if key not in finished:
                group = tool.group if (tool := self.offer.find(call.tool_name)) else ""
                earlier = [task for task, theirs in running.items() if must_wait_for(group, theirs)]
                running[asyncio.create_task(run_call(key, tool, earlier))] = group
        try:
            await asyncio.gather(*running)
        finally:
            for each in running:
                each.cancel()
        return {key: waiting[key] for key in calls if key in waiting}

    async def _call(
        self, key: str, call: ToolCallPart, tool: Tool | None, must_ask: bool
    ) -> Result | NeedsApproval | ToolError:
        if tool is None:
            return ToolError(f"you have no tool `{call.tool_name}`.")
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except (ValueError, AssertionError):
            return ToolError(
                "the arguments are not a JSON object, or are cut short or nested too deeply."
            )
        if must_ask:
            return NeedsApproval(tool.name, arguments)
        if self.watcher:
            self.watcher.tool(tool.name)
        return await run_tool(self.context, self.journal, key, tool, arguments)


def out_of_steps(limit: int) -> TaskFailed:
    return TaskFailed(
        Reason(
            f"it used all {limit} steps of one turn (limits.steps_per_turn)",
            f"用完了单轮的全部 {limit} 步（limits.steps_per_turn）",
        )
    )
