"""Whether a person may be written to. Meta takes a late post, and only later reports it failed."""

from channels.protocol import Port

WINDOW_SECONDS = 24 * 3600
_SLACK_SECONDS = 60  # the stored time may be this much early, which spares most messages a commit
_MOST_CACHED = 10_000


class Window:
    def __init__(self, port: Port) -> None:
        self._port = port
        self._stored: dict[str, float] = {}  # by person: the last time that this node stored

    async def open(self, person: str) -> None:
        now = self._port.now()
        if now - self._stored.get(person, 0) > _SLACK_SECONDS:
            await self._port.remember(f"heard:{person}", str(now))
            if len(self._stored) >= _MOST_CACHED:
                self._stored.clear()
            self._stored[person] = now

    async def is_closed(self, person: str) -> bool:
        """False for someone who has never written here; they may have written before."""
        earliest = self._port.now() - WINDOW_SECONDS - _SLACK_SECONDS
        if self._stored.get(person, 0) > earliest:
            return False
        heard = await self._port.recall(f"heard:{person}")
        return heard is not None and float(heard) < earliest
