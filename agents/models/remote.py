"""One model at one provider, and what this process has learnt of its ways."""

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
from pydantic_ai.tools import ToolDefinition

from agents.models.clients import build_model
from agents.models.faults import BrokenAnswer, StreamTimeout, fault_of
from agents.models.model_call import ModelCall
from agents.models.providers import Endpoint
from agents.models.reasoning import (
    may_start_thinking,
    raw_text,
    sifted_text,
    visible_so_far,
)
from agents.models.temperatures import settings_for, takes_temperature
from agents.tools.tool import Tool

# How many times its patience a stream may pause. Many servers hold a tool call back until it is
# whole, and some keep their reasoning to themselves.
_PAUSE, _PAUSE_UNSEEN = 3, 15


class RemoteModel:
    def __init__(self, name: str, where: Endpoint, client: Any) -> None:
        # The first fits tool schemas to the provider, once; the second sends them as they are.
        self._fitter, self._model = (
            build_model(where, client, name.partition("/")[2], profile)
            for profile in (ModelProfile(), ModelProfile(json_schema_transformer=None))
        )
        self._name, self._where = name, where
        self.dropped_temperatures: set[float] = set()
        self._fitted: dict[str, ToolDefinition] = {}
        self._starts_thinking = may_start_thinking(name)  # with no opening tag
        self._caught_thinking = False

    async def request(
        self,
        question: ModelCall,
        history: list[ModelMessage],
        max_tokens: int,
        stream: bool,
        patience: float | None,
    ) -> ModelResponse:
        """`patience` is the time that a stream may take to begin. It may later pause for longer."""
        ask = partial(self._request, question, history, stream=stream, patience=patience)
        settings, temperature = ModelSettings(max_tokens=max_tokens), question.agent.temperature
        if temperature is None or temperature in self.dropped_temperatures:
            return await ask(settings)
        if self._takes_temperature:
            try:
                return await ask(settings | settings_for(temperature, self._where))
            except ModelAPIError as error:
                if not fault_of(error, self._where).blames_temperature:
                    raise
        response = await ask(settings)
        if temperature not in self.dropped_temperatures:
            self.dropped_temperatures.add(temperature)
            structlog.get_logger().warning(
                "the model does not take this temperature, and uses its own",
                model=self._name,
                agent=question.agent.id,
                temperature=temperature,
            )
        return response

    @cached_property
    def _takes_temperature(self) -> bool:
        return takes_temperature(self._model, self._where)

    async def _request(
        self,
        question: ModelCall,
        history: list[ModelMessage],
        settings: ModelSettings,
        stream: bool,
        patience: float | None,
    ) -> ModelResponse:
        tools = ModelRequestParameters(function_tools=list(map(self._fit, question.tools)))
        options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": tools}
        messages = [ModelRequest([SystemPromptPart(question.instructions)]), *history]
        if stream:
            response = await self._stream(messages, options, question.on_text, patience)
        else:
            response = await model_request(self._model, messages, **options)
        return self._heard(response)

    def _heard(self, response: ModelResponse) -> ModelResponse:
        sifted = sifted_text(response)
        if sifted.unopened:
            self._starts_thinking = True
            # Within a line, the tag may have been prose.
            self._caught_thinking |= "think>\n" in raw_text(response)
        elif response.finish_reason == "stop" or sifted.opened or response.thinking:
            self._starts_thinking = self._caught_thinking
        elif response.finish_reason == "length" and self._starts_thinking:
            return replace(response, parts=[])  # it never got past its reasoning
        return response

    def _fit(self, tool: Tool) -> ToolDefinition:
        if tool.as_json not in self._fitted:
            given = ModelRequestParameters(function_tools=[tool.definition])
            fitted = self._fitter.customize_request_parameters(given)
            self._fitted[tool.as_json] = fitted.function_tools[0]
        return self._fitted[tool.as_json]

    async def _stream(
        self,
        messages: list[ModelMessage],
        options: dict[str, Any],
        on_text: Callable[[str], None] | None,
        patience: float | None,
    ) -> ModelResponse:
        text, shown, starts_thinking, apart = "", "", self._starts_thinking, False
        pause, now = 0.0, asyncio.get_running_loop().time
        stream = None
        try:
            async with asyncio.timeout(patience) as deadline, AsyncExitStack() as stack:
                opening = model_request_stream(self._model, messages, **options)
                async for event in (stream := await stack.enter_async_context(opening)):
                    if patience:
                        if isinstance(event, PartStartEvent):
                            unseen = isinstance(event.part, ToolCallPart | ThinkingPart)
                            pause = patience * (_PAUSE_UNSEEN if unseen else _PAUSE)
                        deadline.reschedule(now() + (pause or patience))
                    match event:
                        case PartStartEvent(part=ThinkingPart()):
                            apart = True  # its reasoning comes apart from its text
                        case (
                            PartStartEvent(part=TextPart(content=more))
                            | PartDeltaEvent(delta=TextPartDelta(content_delta=more))
                        ) if on_text:
                            text += more
                            if (visible := visible_so_far(text, starts_thinking, apart)) != shown:
                                on_text(shown := visible)
                return stream.get()
        except Exception as error:
            if isinstance(error, TimeoutError):
                what = "its answer stalled for" if pause else "no answer began within"
                error = StreamTimeout(f"{what} {pause or patience or 0:g} s")
            if stream and any(part.has_content() for part in stream.get().parts):
                raise BrokenAnswer(error, stream.get()) from None
            raise error
