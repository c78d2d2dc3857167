"""The sign that a message was seen, such as a reaction. No reply waits for it to come or go.

One that does not fade is listed in the store while it is up, so that a crash cannot leave it.
"""

import asyncio
from contextlib import suppress

from channels.protocol import PreviewMessage, is_drafter
from crewgate.errors import DeliveryError
from crewgate.message import Outbound
from gateway.core.accounts import Accounts
from store import kv, tasks
from store.engine import Store
from store.sql import Tx

SWEEP_SECONDS = 5.0
# By task and fence: the awaited reply, and the indicator's id on the platform.
_SIGNS = kv.Namespace("signs", tuple[Outbound, str])


class TypingIndicators:
    def __init__(self, store: Store, accounts: Accounts) -> None:
        self._store, self._accounts = store, accounts
        self._up: set[str] = set()
        self._left = asyncio.Event()

    async def give(
        self, task: tasks.Task, reply: Outbound, draft: PreviewMessage, until: asyncio.Event
    ) -> None:
        store, key = self._store, f"{task.id}:{task.fence}"

        async def note(sign: str) -> None:
            await store.retry_idempotent(_SIGNS.put, key, (reply, sign))

        self._up.add(key)
        try:
            if draft.sign_stays:
                await note("")
            try:
                if sign := await draft.seen():
                    await note(sign)
                await until.wait()
                await draft.close(sign)
            except DeliveryError as error:
                if error.outcome in ("retry", "uncertain"):
                    return self._left.set()
            if draft.sign_stays:
                await store.retry_idempotent(_SIGNS.drop, key)
        finally:
            self._up.discard(key)
        return None

    async def sweep(self) -> None:
        """A sign must be found twice, since another node may be taking it away."""
        store, before = self._store, set[str]()
        while True:
            self._left.clear()
            listed = await store.retry_idempotent(_listed)
            idle = {key: sign for key, sign in listed.items() if sign and key not in self._up}
            for key in idle.keys() & before:
                await self._take_away(*idle[key])
                await store.retry_idempotent(_SIGNS.drop, key)
            if not (listed or store.shared):
                await self._left.wait()
            before = set(idle)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _take_away(self, reply: Outbound, sign: str) -> None:
        """If its id never came, giving the sign again may bring it."""
        channel = self._accounts.channel(reply.address.channel, reply.address.account)
        if is_drafter(channel):
            draft = channel.draft(reply, "")
            with suppress(DeliveryError):
                await draft.close(sign or await draft.seen())


def _listed(tx: Tx) -> dict[str, tuple[Outbound, str] | None]:
    """By key, the reply and its indicator; or None while its task is at work."""
    return {
        key: None if is_at_work(tasks.get(tx, int(key.partition(":")[0]))) else reply
        for key, reply in _SIGNS.all(tx).items()
    }


def is_at_work(task: tasks.Task | None) -> bool:
    return task is not None and task.state in ("ready", "running")
