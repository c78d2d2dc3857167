"""A request to an agent's models, apart from its history, and the answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pydantic_ai.messages import ModelResponse

from agents.config import Agent
from agents.tools.tool import Tool
from store.calls import Prefix


@dataclass(frozen=True)
class ModelCall:
    agent: Agent
    instructions: str
    tools: tuple[Tool, ...] = ()
    purpose: str = "turn"
    on_text: Callable[[str], None] | None = None  # if set, the answer is streamed to it
    empty_is_refusal: bool = False  # some providers filter content by answering with nothing
    is_formatted: bool = False  # the instructions prescribe the form of every answer

    @cached_property
    def tools_as_json(self) -> tuple[str, ...]:
        return tuple(tool.as_json for tool in self.tools)

    @cached_property
    def size(self) -> int:
        """The size of the instructions and tools, in bytes."""
        return len(self.instructions.encode(errors="replace")) + sum(map(len, self.tools_as_json))

    def prefix(self, without_images: bool) -> Prefix:
        return _prefix(self.instructions, self.tools_as_json, without_images)


@dataclass(frozen=True, slots=True)
class ModelAnswer:
    response: ModelResponse
    model: str
    without_images: bool = False  # it refused the images, and answered without them


@lru_cache(256)
def _prefix(instructions: str, tools: tuple[str, ...], without_images: bool) -> Prefix:
    fields = [f'"instructions":{json.dumps(instructions)}', f'"tools":[{",".join(tools)}]']
    return Prefix("{" + ",".join([*fields, '"blind":true'] if without_images else fields) + "}")
