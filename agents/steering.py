"""What a turn needs in order to be corrected while it runs. `orchestration/steering.py` has the rest."""

from typing import Protocol


class Steering(Protocol):
    async def is_waiting(self) -> bool:
        """Whether there is something to deliver. It commits the journal's pending writes."""

    async def deliver(self) -> None:
        """Add what has come for this turn to its journal."""

    def answer(self, text: str, *, is_last: bool = False) -> None:
        """Pass on what the model said, if someone has just written to it."""
