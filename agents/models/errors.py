"""The ways in which asking a model ends without an answer, beyond a retry or a plain failure."""

from collections.abc import Mapping
from dataclasses import dataclass

from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Reason

LONGEST_RETRY_AFTER = 900.0  # a provider that asks for longer is probed after this


class CapReached(TaskFailed):
    """No other agent may go on spending. The chat is told by the meter, or by the task's run."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason, final=True)


class AllowanceSpent(CapReached):
    """The request's money is used up. Its tasks wait for a person to refill it."""


class RateLimited(RetryLater):
    """Our own rate limit. It is no outage, so it may go on for any time."""


class RequestRefused(TaskFailed):
    """The provider objects to something in the request."""


class ContextOverflow(RequestRefused):
    """The request does not fit the model's context window."""

    room: int | None = None  # the tokens that would fit, if that is known


@dataclass(frozen=True, slots=True)
class ModelOutage:
    """Why one model cannot answer any request for now."""

    reason: Reason
    wait: float  # its Retry-After
    throttled: bool
    account: bool  # the key is refused or the credit is spent, which a person must fix


class ModelsUnavailable(RetryLater):
    """No model answered, and these may come back. The task is parked."""

    def __init__(self, reason: Reason, models: Mapping[str, ModelOutage]) -> None:
        super().__init__(reason, min(outage.wait for outage in models.values()))
        self.models = models
