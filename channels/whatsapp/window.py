"""Tracks the 24 hours in which a person may be messaged. Meta reports a late post only afterwards."""

from channels.protocol import Port

WINDOW_SECONDS = 24 * 3600
_LAG_SECONDS = 60  # the stored time may lag by this much, so most messages need no commit
_MAX_CACHED = 10_000


class ReplyWindow:
    def __init__(self, port: Port) -> None:
        self._port = port
        self._stored: dict[str, float] = {}  # by person: the last time that this node stored

    async def open(self, person: str) -> None:
        now = self._port.now()
        if now - self._stored.get(person, 0) > _LAG_SECONDS:
            await self._port.remember(f"heard:{person}", str(now))
            if len(self._stored) >= _MAX_CACHED:
                self._stored.clear()
            self._stored[person] = now

    async def is_closed(self, person: str) -> bool:
        """False for someone who has never written here; they may have written before."""
        earliest = self._port.now() - WINDOW_SECONDS - _LAG_SECONDS
        if self._stored.get(person, 0) > earliest:
            return False
        heard = await self._port.recall(f"heard:{person}")
        return heard is not None and float(heard) < earliest
