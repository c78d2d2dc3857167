"""The ways in which asking a model ends without an answer, beyond a retry or a plain failure."""

from collections.abc import Mapping
from dataclasses import dataclass

from crewgate.errors import RetryLater, TaskFailed

LONGEST_RETRY_AFTER = 900.0  # a provider that asks for longer is probed after this


class CapReached(TaskFailed):
    """No other agent may go on spending. The chat is told by the meter, or by the task's run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, final=True)


class AllowanceSpent(CapReached):
    """The request's money is used up. Its tasks wait for a person to refill it."""


class RateLimited(RetryLater):
    """Our own rate limit. It is no outage, so it may go on for any time."""


class Refused(TaskFailed):
    """The provider objects to something in the request."""


class Overflow(Refused):
    """The request does not fit the model's context window."""


@dataclass(frozen=True, slots=True)
class Away:
    """Why one model serves nobody for now."""

    reason: str
    wait: float  # its Retry-After
    throttled: bool
    account: bool  # the key or the credit, which a person has to mend


class Unavailable(RetryLater):
    """No model answered, and these may come back. The task is parked."""

    def __init__(self, reason: str, models: Mapping[str, Away]) -> None:
        super().__init__(reason, min(away.wait for away in models.values()))
        self.models = models
