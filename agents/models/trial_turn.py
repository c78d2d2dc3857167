"""Takes a model through the two steps of a turn with a tool call, for `check --online`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelResponse, ToolCallPart

from agents.models import sizes
from agents.models.call_markup import has_call_markup
from agents.models.checks import START_SECONDS, TrialCalls
from agents.models.faults import fault_in
from agents.models.messages import response_entry
from agents.models.model_call import ModelAnswer, ModelCall
from agents.models.normalize import normalized
from agents.models.pool import Models
from agents.models.reasoning import visible_text
from agents.tools.tool import ToolContext, make_tool
from crewgate.phrases import Reason
from store.journal_entries import Entry, InputEntry, ResultEntry

_CODE = "4172"
_NOTICE = "This conversation is the operator's connection test. Do exactly what it asks."
_CALL_IT = 'Call the `test_code` tool with the name "crewgate", then tell me the code it gives.'
_AGAIN = "You have not called it. Call the `test_code` tool now."
_LOCAL_START_SECONDS = 180.0  # a local server may load the model first, and reads a prompt slowly
_MOST_BYTES_PER_TOKEN = 10  # twice what any tokeniser makes of prose

_AS_TEXT = "it wrote a tool call as text; its server must be set up for tool calls"
_NO_CALL = (
    "it answers, but called no tool when asked twice. Choose a model, and a server's chat "
    "template, that support tools; or give the agent `tools: {allow: []}`"
)


@dataclass(frozen=True)
class TrialResult:
    ok: bool
    text: str


class _Failed(Exception):
    pass


async def test_code(context: ToolContext, name: str) -> str:
    """The connection test's code for a name."""
    return _CODE


async def try_turn(models: Models, name: str, prompt: ModelCall) -> TrialResult:
    """`prompt` is the agent's own. No tool is run."""
    uses_tools = bool(prompt.tools or prompt.agent.runtime)
    prompt = replace(
        prompt,
        instructions=f"{prompt.instructions}\n\n{_NOTICE}",
        tools=(*prompt.tools, make_tool(test_code, "")) if uses_tools else (),
    )
    seconds = _LOCAL_START_SECONDS if models.endpoint(name).is_local else START_SECONDS
    turn = _Turn(TrialCalls(models, name, prompt, seconds))
    try:
        await (turn.use_a_tool() if uses_tools else turn.talk())
    except _Failed as failure:
        return TrialResult(False, str(failure))
    done = "calls a tool and answers" if uses_tools else "answers twice"
    caveats = "; ".join(turn.caveats())
    return TrialResult(True, f"{done}, but {caveats}" if caveats else f"{done}, and reports usage")


@dataclass(frozen=True)
class _Count:
    """Of one step."""

    sent_bytes: int
    most_input: int  # what a cap reserves for
    input: int
    output: int


class _Turn:
    def __init__(self, calls: TrialCalls) -> None:
        self._calls = calls
        self._entries: list[Entry] = []
        self._counts: list[_Count] = []
        self._ignored_result = False

    async def talk(self) -> None:
        await self._step([InputEntry("Say hello in one word.")])
        await self._step([InputEntry("Say goodbye in one word.")], "its second answer failed: ")

    async def use_a_tool(self) -> None:
        for request in (_CALL_IT, _AGAIN):
            if (response := await self._step([InputEntry(request)])).tool_calls:
                break
        else:
            raise _Failed(_AS_TEXT if has_call_markup(visible_text(response)) else _NO_CALL)
        results = []
        for index, call in enumerate(response.tool_calls):
            self._require_usable(call)
            results.append(
                ResultEntry(f"The code is {_CODE}.", call=f"{len(self._counts)}.{index}")
            )
        answer = await self._step(results, "it calls a tool, but the step after that failed: ")
        self._ignored_result = _CODE not in visible_text(answer)

    def _require_usable(self, call: ToolCallPart) -> None:
        """A server that garbles a call's name or drops its arguments does so for every tool."""
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except (ValueError, AssertionError):
            raise _Failed("the arguments of its tool call are not a JSON object") from None
        if call.tool_name not in (tool.name for tool in self._calls.prompt.tools):
            raise _Failed(f"it called `{call.tool_name}`, a tool that it was not offered")
        if call.tool_name == test_code.__name__ and "name" not in arguments:
            raise _Failed("its tool call lacks the one argument that the tool needs")

    async def _step(self, added: Sequence[Entry], context: str = "") -> ModelResponse:
        calls, entries = self._calls, self._entries
        entries += added
        if isinstance(response := await calls.ask(entries), Reason):
            raise _Failed(f"{context}{response}")
        if fault := fault_in(response, calls.lengths[0], empty_is_refusal=False):
            raise _Failed(f"{context}{fault.reason}")
        sent = calls.prompt.size + sum(sizes.size_of(entry, entries[0]) for entry in entries)
        most = sizes.most_tokens(calls.prompt, entries, calls.name, ())
        usage = response.usage
        self._counts.append(_Count(sent, most, usage.input_tokens, usage.output_tokens))
        response = normalized(response, [tool.name for tool in calls.prompt.tools], ())
        step = len(self._counts)
        entries.append(response_entry(response, step, ModelAnswer(response, calls.name)))
        return response

    def caveats(self) -> Iterator[str]:
        calls = self._calls
        temperature = calls.prompt.agent.temperature
        if temperature in calls.models.remote(calls.name).dropped_temperatures:
            yield f"without `temperature: {temperature}`"
        if not calls.streams:
            yield "without streaming"
        if self._ignored_result:
            yield "its answer did not give the tool's result"
        if doubt := _doubt_about(self._counts):
            yield doubt


def _doubt_about(counts: Sequence[_Count]) -> str:
    """Costs, caps and summaries all go by the usage that the provider reports."""
    first, last = counts[0], counts[-1]
    if not all(each.input for each in counts):
        return "it reports no usage, so costs and caps go by estimates"
    if not all(each.output for each in counts):
        return "it reports no output tokens, so costs are too low"
    if first.input > first.most_input:
        return (
            f"it counts {first.input:,} input tokens for {first.sent_bytes:,} bytes, more than a "
            "cap reserves, so a cap can be passed"
        )
    if last.input * _MOST_BYTES_PER_TOKEN < last.sent_bytes or last.input <= first.input:
        return (
            f"it counts {first.input:,} and then {last.input:,} input tokens for "
            f"{first.sent_bytes:,} and {last.sent_bytes:,} bytes. Either it cuts the prompt to "
            "fit a small context, or costs are too low"
        )
    return ""
