"""Sends requests to one model, and remembers its quirks."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import structlog
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings

from agents.models.clients import build_model
from agents.models.faults import BrokenAnswer, StreamTimeout, fault_of
from agents.models.model_call import ModelCall
from agents.models.preparation import prepare_once
from agents.models.providers import Endpoint
from agents.models.reasoning import (
    may_start_thinking,
    raw_text,
    separated_text,
    visible_so_far,
)
from agents.models.temperatures import settings_for, takes_temperature
from crewgate.phrases import Phrase

_STALLED = Phrase("its answer stalled for {seconds:g} s", "回答中途停顿了 {seconds:g} 秒")
_NOT_BEGUN = Phrase("no answer began within {seconds:g} s", "{seconds:g} 秒内没有开始回答")

# A stream may pause for these multiples of `start_timeout`. Many servers send a tool call only
# once it is whole, and some do not send their reasoning.
_PAUSE, _HIDDEN_PAUSE = 3, 15


class RemoteModel:
    def __init__(self, name: str, endpoint: Endpoint, client: Any) -> None:
        # The first adapts tool schemas to the provider, once; the second sends them as they are.
        self._schema_adapter, self._model = (
            build_model(endpoint, client, name.partition("/")[2], profile)
            for profile in (ModelProfile(), ModelProfile(json_schema_transformer=None))
        )
        prepare_once(self._model)
        self._name, self._endpoint = name, endpoint
        self.dropped_temperatures: set[float] = set()
        self._parameters: dict[tuple[str, ...], ModelRequestParameters] = {}  # by tools
        self._starts_thinking = may_start_thinking(name)  # with no opening tag
        self._caught_thinking = False
        self._is_untried = not endpoint.preview_first_answer  # it may, whatever its name

    async def request(
        self,
        prompt: ModelCall,
        history: list[ModelMessage],
        max_tokens: int,
        stream: bool,
        start_timeout: float | None,
    ) -> ModelResponse:
        """A stream must begin within `start_timeout` seconds. Later pauses may be longer."""
        ask = partial(self._request, prompt, history, stream=stream, start_timeout=start_timeout)
        settings, temperature = ModelSettings(max_tokens=max_tokens), prompt.agent.temperature
        if temperature is None or temperature in self.dropped_temperatures:
            return await ask(settings)
        if self._takes_temperature:
            try:
                return await ask(settings | settings_for(temperature, self._endpoint))
            except ModelAPIError as error:
                if not fault_of(error, self._endpoint).blames_temperature:
                    raise
        response = await ask(settings)
        if temperature not in self.dropped_temperatures:
            self.dropped_temperatures.add(temperature)
            structlog.get_logger().warning(
                "the model does not take this temperature, and uses its own",
                model=self._name,
                agent=prompt.agent.id,
                temperature=temperature,
            )
        return response

    @cached_property
    def _takes_temperature(self) -> bool:
        return takes_temperature(self._model, self._endpoint)

    async def _request(
        self,
        prompt: ModelCall,
        history: list[ModelMessage],
        settings: ModelSettings,
        stream: bool,
        start_timeout: float | None,
    ) -> ModelResponse:
        tools = self._parameters_of(prompt)
        options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": tools}
        messages = [ModelRequest([SystemPromptPart(prompt.instructions)]), *history]
        if stream:
            response = await self._stream(messages, options, prompt.on_text, start_timeout)
        else:
            response = await model_request(self._model, messages, **options)
        return self._note_reasoning_style(response)

    def _note_reasoning_style(self, response: ModelResponse) -> ModelResponse:
        separated = separated_text(response)
        if separated.unopened:
            self._starts_thinking, self._is_untried = True, False
            # Within a line, the tag may have been prose.
            self._caught_thinking |= "think>\n" in raw_text(response)
        elif response.finish_reason == "stop" or separated.opened or response.thinking:
            self._starts_thinking, self._is_untried = self._caught_thinking, False
        elif response.finish_reason == "length" and self._starts_thinking:
            return replace(response, parts=[])  # it never got past its reasoning
        return response

    def _parameters_of(self, prompt: ModelCall) -> ModelRequestParameters:
        if (found := self._parameters.get(prompt.tools_as_json)) is None:
            given = ModelRequestParameters(function_tools=[t.definition for t in prompt.tools])
            adapted = self._schema_adapter.customize_request_parameters(given).function_tools
            found = ModelRequestParameters(function_tools=adapted)
            self._parameters[prompt.tools_as_json] = found
        return found

    async def _stream(
        self,
        messages: list[ModelMessage],
        options: dict[str, Any],
        on_text: Callable[[str], None] | None,
        start_timeout: float | None,
    ) -> ModelResponse:
        text, shown, has_thinking_part = "", "", False
        starts_thinking = self._starts_thinking or self._is_untried
        pause, now = 0.0, asyncio.get_running_loop().time
        stream = None
        try:
            async with asyncio.timeout(start_timeout) as deadline, AsyncExitStack() as stack:
                opening = model_request_stream(self._model, messages, **options)
                async for event in (stream := await stack.enter_async_context(opening)):
                    if start_timeout:
                        if isinstance(event, PartStartEvent):
                            is_hidden = isinstance(event.part, ToolCallPart | ThinkingPart)
                            pause = start_timeout * (_HIDDEN_PAUSE if is_hidden else _PAUSE)
                        deadline.reschedule(now() + (pause or start_timeout))
                    match event:
                        case PartStartEvent(part=ThinkingPart()):
                            has_thinking_part = True
                        case (
                            PartStartEvent(part=TextPart(content=more))
                            | PartDeltaEvent(delta=TextPartDelta(content_delta=more))
                        ) if on_text:
                            text += more
                            if (
                                visible := visible_so_far(text, starts_thinking, has_thinking_part)
                            ) != shown:
                                on_text(shown := visible)
                return stream.get()
        except Exception as error:
            if isinstance(error, TimeoutError):
                what = _STALLED if pause else _NOT_BEGUN
                error = StreamTimeout(what.reason(seconds=pause or start_timeout or 0))
            if stream and any(part.has_content() for part in stream.get().parts):
                raise BrokenAnswer(error, stream.get()) from None
            raise error
