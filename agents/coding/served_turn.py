"""What the gateway's servers on a program's loopback need from the turn that they serve."""

from collections.abc import Mapping
from typing import Any, Protocol

from agents.journal import Journal
from agents.models.pool import Models
from agents.tools.tool import Tool, ToolContext, ToolOutput
from crewgate.errors import RetryLater, TaskFailed


class ServedTurn(Protocol):
    @property
    def context(self) -> ToolContext: ...

    @property
    def journal(self) -> Journal: ...

    @property
    def models(self) -> Models: ...

    @property
    def tools(self) -> Mapping[str, Tool]:
        """Ours, to list over MCP."""

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        """Approves, runs and records the call. Raises `ToolError`."""

    async def before_model_call(self) -> bool:
        """Whether to serve the call. If not, the turn is being interrupted: answer 400."""

    def model_progress(self, *, has_answered: bool) -> None:
        """A step of the work has sent more. It `has_answered` once it ends with no tool call."""

    def model_failed(self, error: RetryLater | TaskFailed, *, is_aside: bool = False) -> None:
        """A call failed for good, as at a cap or in an outage. The turn ends with this error."""
