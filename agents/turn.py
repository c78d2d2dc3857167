"""One turn: ask the model, run its tools, repeat. It picks up wherever its journal stops."""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

import structlog
from pydantic_ai.messages import ModelResponse, ToolCallPart

from agents.compaction import ask_within_window
from agents.journal import Journal
from agents.models.messages import response_body, response_of
from agents.models.pool import Models
from agents.models.providers import SCRIPT
from agents.models.question import Question
from agents.models.reasoning import visible_text
from agents.output import Misshapen, Shape
from agents.silence import is_silence
from agents.tools.tool import Commit, Defer, Result, Seen, Tool, ToolContext, ToolError
from agents.tools.toolbox import Offer, follows, needs_approval
from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase
from store import journal as stored
from store.journal import Entry
from store.lanes import Superseded
from store.sql import Tx

log = structlog.get_logger()

_INTERRUPTED = (
    "Interrupted: this call was cut off, and may or may not have taken effect. "
    "Check before you repeat it."
)
_MOST_AT_ONCE = 16  # of one response's calls
_REPAIR = "[Your answer does not fit the schema: {fault}. Answer again, with only the JSON.]"
_CUT_SHORT = Phrase("*(Cut short at `max_tokens`.)*", "*（已达到 `max_tokens`，回答被截断。）*")


class Watcher(Protocol):
    """Shows someone a turn while it runs. It never blocks and never raises."""

    @property
    def streams(self) -> bool:
        """Whether it wants the text as it is written."""

    def text(self, so_far: str) -> None: ...

    def tool(self, name: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    rehearsed: bool


@dataclass(frozen=True, slots=True)
class Confirm:
    """A call that runs only once a person has approved it."""

    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Suspended:
    calls: dict[str, Defer | Confirm]


@dataclass(frozen=True, slots=True)
class Turn:
    context: ToolContext
    journal: Journal
    models: Models
    instructions: str
    offer: Offer
    watcher: Watcher | None = None

    async def run(self) -> Reply | Suspended:
        """The last response is left for the caller to commit with what follows from it."""
        if not any(entry.kind == "input" for entry in self.journal.this_turn()):
            await self.journal.reload()  # it was summarised while this turn waited
        agent, limit = self.context.agent, self.context.config.limits.steps_per_turn
        shape = Shape.of(
            agent.output_format, self.context.task.data.get("schema", agent.output_schema)
        )
        streams = self.watcher and self.watcher.streams and shape.schema is None
        question = Question(
            agent,
            "\n\n".join(filter(None, (self.instructions, self.offer.brief, shape.brief))),
            tuple(self.offer.tools.values()),
            on_text=self.watcher.text if self.watcher and streams else None,
        )
        responses = [entry for entry in self.journal.this_turn() if entry.kind == "response"]
        step = responses[-1].body["step"] if responses else 0
        response = response_of(responses[-1]) if responses else None
        while True:
            if response and (waiting := await self._run_tools(step, response)):
                return Suspended(waiting)
            if step >= limit:
                raise TaskFailed(f"it used all {limit} steps of one turn (limits.steps_per_turn)")
            answer = await ask_within_window(self.models, question, self.journal)
            response, step = answer.response, step + 1
            self.journal.add("response", response_body(response, step, answer.model, answer.blind))
            if not response.tool_calls and (reply := await self._reply(response, shape)):
                return reply
            await self.journal.flush()

    async def _reply(self, response: ModelResponse, shape: Shape) -> Reply | None:
        """None if the model has been asked to repair its answer."""
        data, text = self.context.task.data, visible_text(response)
        may_pass = is_silence(text) and "schema" not in data
        try:
            text = text if may_pass else shape.fit(text)
        except Misshapen as error:
            repairs = sum(entry.kind == "repair" for entry in self.journal.this_turn())
            self.journal.add("repair", {"text": _REPAIR.format(fault=error)})
            if repairs % 2 == 0:  # one for each attempt at the task
                return None
            await self.journal.flush()
            reason = f"its answer does not fit the schema: {error.unquoted}"
            raise TaskFailed(reason, retry=bool(data.get("retries"))) from None
        if response.finish_reason == "length" and shape.schema is None:
            text += f"\n\n{_CUT_SHORT(self.context.config.language)}"
        return Reply(text, response.provider_name == SCRIPT)

    async def _run_tools(self, step: int, response: ModelResponse) -> dict[str, Defer | Confirm]:
        marks = {(entry.kind, entry.body.get("call")) for entry in self.journal.this_turn()}
        calls = {f"{step}.{index}": call for index, call in enumerate(response.tool_calls)}
        waiting: dict[str, Defer | Confirm] = {}
        agent, places = self.context.agent, asyncio.Semaphore(_MOST_AT_ONCE)

        async def settle(key: str, tool: Tool | None, earlier: list[asyncio.Task[bool]]) -> bool:
            """False if it has no result yet."""
            asks = tool and ("approved", key) not in marks and needs_approval(agent, tool)
            if not all([await each for each in earlier]) and not asks:
                return False  # it runs once a person has decided on the earlier call
            if ("started", key) in marks:
                result: Result | Confirm = _INTERRUPTED
            else:
                async with places:
                    result = await self._call(key, calls[key], tool, bool(asks))
            if isinstance(result, Defer | Confirm):
                waiting[key] = result
                return False
            await self._record(key, result)
            return True

        running: dict[asyncio.Task[bool], str] = {}
        for key, call in calls.items():
            if ("result", key) not in marks:
                group = tool.group if (tool := self.offer.find(call.tool_name)) else ""
                earlier = [task for task, theirs in running.items() if follows(group, theirs)]
                running[asyncio.create_task(settle(key, tool, earlier))] = group
        try:
            await asyncio.gather(*running)
        finally:
            for each in running:
                each.cancel()
        return {key: waiting[key] for key in calls if key in waiting}

    async def _call(
        self, key: str, call: ToolCallPart, tool: Tool | None, asks: bool
    ) -> Result | Confirm:
        if tool is None:
            return f"Error: you have no tool `{call.tool_name}`."
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except (ValueError, AssertionError):
            return "Error: the arguments are not a JSON object. If they were cut short, send less."
        if asks:
            return Confirm(tool.name, arguments)
        if self.watcher:
            self.watcher.tool(tool.name)
        if not tool.repeatable:
            self.journal.add("started", {"call": key})
            await self.journal.flush()
        try:
            return await tool.run(self.context, arguments)
        except ToolError as error:
            return f"Error: {error}"
        except (Superseded, TaskFailed, RetryLater):
            raise
        except Exception as error:
            log.exception("tool failed", tool=tool.name)
            return f"Error: the tool failed ({type(error).__name__})."

    async def _record(self, key: str, result: str | Seen | Commit) -> None:
        task = self.context.task

        def write(tx: Tx) -> Entry:
            body: dict[str, Any] = {"call": key, "text": result}
            if isinstance(result, Seen):
                body.update(text=result.text, images=result.images)
            elif isinstance(result, Commit):
                try:
                    body["text"] = result.change(tx)
                except ToolError as error:
                    body["text"] = f"Error: {error}"
            body["text"] = body["text"].encode(errors="replace").decode()  # a name not in UTF-8
            stored.add(tx, task.history, entry := Entry(task.id, task.turn, "result", body))
            return entry

        self.journal.entries.append(await self.journal.commit(write))
