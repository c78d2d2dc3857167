"""Errors, with one class for each way in which the caller should react."""

from typing import Literal

from crewgate.phrases import Reason

DeliveryOutcome = Literal["retry", "rejected", "uncertain", "absent"]


class ErrorWithReason(Exception):
    """Give it a `Reason` if it can reach a chat. Plain text is for terminals, logs and models."""

    def __init__(self, reason: Reason | str = "") -> None:
        super().__init__(str(reason))
        self.reason = reason if isinstance(reason, Reason) else Reason.verbatim(reason)


class CrewgateError(ErrorWithReason):
    """A failure whose message is written for the user. Commands exit 1."""


class InputError(CrewgateError):
    """The user's input or configuration is wrong. Commands exit 2."""


class ForbiddenError(CrewgateError):
    """The caller is known, and may not do this."""


class NotFoundError(InputError):
    """The user named something that does not exist."""


class TaskFailed(CrewgateError):
    """A task cannot go on. `retry`: another attempt may help. `final`: no other agent may try."""

    def __init__(self, reason: Reason, *, retry: bool = False, final: bool = False) -> None:
        super().__init__(reason)
        self.retry, self.final = retry, final


class RetryLater(CrewgateError):
    """Something that a task needs is away for now. `wait` is the delay that it asked for."""

    def __init__(self, reason: Reason, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class DeliveryError(CrewgateError):
    """A send failed. The adapter gives the outcome, and the outbox decides when to try again.

    `absent` is a rejection because the bot is not, or no longer, in that chat.
    """

    def __init__(
        self, reason: Reason, *, outcome: DeliveryOutcome, wait: float | None = None
    ) -> None:
        super().__init__(reason)
        self.outcome, self.wait = outcome, wait


def internal_error(error: Exception) -> Reason:
    """Only its type, since its text may hold a secret."""
    name = type(error).__name__
    return Reason(f"an internal error ({name}); see the log", f"内部错误（{name}），详见日志")
