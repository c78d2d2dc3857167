"""`rates`."""

from typing import Annotated

from pydantic import Field

from crewgate.schema import Duration, Section


class SenderRate(Section):
    """Up to `most` may come at once, and after that `most` in each `per`."""

    most: int = Field(5_000, ge=1)
    per: Annotated[Duration, Field(ge=1)] = 600


class WebhookRate(SenderRate):
    most: int = Field(20_000, ge=1)


class Rates(Section):
    sender: SenderRate = Field(default_factory=SenderRate)
    webhook: WebhookRate = Field(default_factory=WebhookRate)
