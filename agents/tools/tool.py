"""What a tool is, and what it may return."""

import inspect
import json
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from agents.config import Agent, AgentsConfig
from agents.scopes import scope_folder
from crewgate.errors import ErrorWithReason
from store.engine import Store
from store.sql import Tx
from store.tasks import Task

if TYPE_CHECKING:
    from pydantic_ai.tools import ToolDefinition


class ToolError(ErrorWithReason):
    """The model is told this, and the turn goes on."""


@dataclass(frozen=True, slots=True)
class ToolContext:
    config: AgentsConfig
    folder: Path
    agent: Agent
    task: Task
    store: Store
    # If set, hosts that commands are refused go here, and the caller asks an admin about them.
    refused_hosts: list[str] | None = None

    @property
    def home(self) -> Path:
        """The conversation's own folder."""
        return scope_folder(self.folder, self.task.origin.scope)


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """A result that is more than text."""

    text: str
    images: Sequence[str] = ()  # as `keep_picture` names them
    waited: bool = False  # the call waited for a change, so repeating it is polling, not a loop


@dataclass(frozen=True, slots=True)
class Commit:
    """A change to the store, committed with its result and so made exactly once.

    It must raise `ToolError` before it writes, not after.
    """

    change: Callable[[Tx], str]


@dataclass(frozen=True, slots=True)
class Defer:
    """The result is that of a child task. The turn waits for it, holding no worker."""

    spawn: Callable[[Tx], Task]


Result = str | ToolOutput | Commit | Defer
Call = Callable[[], Awaitable[Result]]  # a tool, with its context and arguments
Function = Callable[..., Awaitable[Result]]

# Cached by each function's code, since toolsets are made again at each reload.
_ARGUMENTS: dict[object, tuple[type[BaseModel], dict[str, Any]]] = {}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[Result]]
    group: str = ""
    repeatable: bool = False  # safe to run again after a crash

    @cached_property
    def definition(self) -> "ToolDefinition":
        from pydantic_ai.tools import ToolDefinition

        return ToolDefinition(
            name=self.name,
            description=self.description,
            parameters_json_schema=self.schema,
            strict=False,
        )

    @cached_property
    def as_json(self) -> str:
        fields = {"name": self.name, "description": self.description, "parameters": self.schema}
        return json.dumps(fields)

    def without(self, argument: str) -> "Tool":
        """The tool as it is offered to an agent for which that argument cannot work."""
        if argument not in self._narrowed:
            kept = {k: each for k, each in self.schema["properties"].items() if k != argument}
            self._narrowed[argument] = replace(self, schema=self.schema | {"properties": kept})
        return self._narrowed[argument]

    @cached_property
    def _narrowed(self) -> dict[str, "Tool"]:
        return {}


class Toolset:
    """A family of tools. The toolbox applies the agent's policy to what it lists."""

    _tools: Sequence[Tool] = ()

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        return self._tools

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        """A section of the instructions. Keep it stable: providers cache the prefix."""
        return ""

    def remark(self, agent: Agent, text: str) -> str:
        """A line to add to a message that the agent is about to be given."""
        return ""

    async def run_call(
        self, context: ToolContext, tool: Tool, arguments: dict[str, Any], run: Call
    ) -> Result:
        """Wraps each call of any toolset's tool, to refuse it or add to its result."""
        return await run()


def make_tool(
    function: Function, group: str, *, repeatable: bool = False, exact: bool = False
) -> Tool:
    """From `async def name(context, argument: type = default)` and its docstring.

    An `exact` tool refuses an argument that it does not know, where ignoring it could do harm.
    """
    if function.__code__ not in _ARGUMENTS:
        _ARGUMENTS[function.__code__] = _arguments_of(function)
    model, schema = _ARGUMENTS[function.__code__]
    fields = model.model_fields

    async def run(context: ToolContext, arguments: dict[str, Any]) -> Result:
        if exact and (unknown := [name for name in arguments if name not in fields]):
            raise ToolError(f"Wrong arguments. It takes {', '.join(fields)}, but not {unknown[0]}.")
        passed = {  # models write null for an argument that they mean to leave out
            name: value
            for name, value in arguments.items()
            if name in fields and (value is not None or fields[name].is_required())
        }
        try:
            valid = model.model_validate(passed)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Wrong arguments. {'; '.join(faults)}") from None
        return await function(context, **dict(valid))

    description = " ".join((function.__doc__ or "").split())
    return Tool(function.__name__, description, schema, run, group, repeatable)


def _arguments_of(function: Function) -> tuple[type[BaseModel], dict[str, Any]]:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    model: type[BaseModel] = create_model(
        function.__name__, __config__=ConfigDict(coerce_numbers_to_str=True), **fields
    )
    return model, _without_titles(model.model_json_schema())


def _without_titles(schema: Any) -> Any:
    """Every byte of a schema is paid for on every call."""
    if isinstance(schema, list):
        return list(map(_without_titles, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        key: {name: _without_titles(each) for name, each in value.items()}
        if key in ("properties", "$defs")
        else _without_titles(value)
        for key, value in schema.items()
        if key != "title" and (key != "default" or value)
    }
