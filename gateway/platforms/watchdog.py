"""Tells admins when an account stays down, sends keep failing, or a monthly quota runs low."""

import asyncio

from channels.protocol import ChatAccount
from crewgate.phrases import Phrase
from gateway.core.accounts import Accounts
from gateway.core.admins import tell_admins
from gateway.core.capability import Capability
from gateway.team.loading import CurrentTeam
from store import clock, outbox, platform_calls
from store.engine import Store
from store.sql import Tx

ROUND_SECONDS = 10.0
DOWN_SECONDS = 120.0
_AGAIN_SECONDS = 6 * 3600
_FAILED_ATTEMPTS = 6
_LOW_SHARE = 0.8

_DOWN = Phrase(
    "The account `{account}` has been down for {minutes} min: {reason}",
    "账号 `{account}` 已中断 {minutes} 分钟：{reason}",
)
_UNSENT = Phrase(
    "Messages through `{account}` are not getting out: {reason}. They are kept; see the console.",
    "经 `{account}` 的消息发不出去：{reason}。消息已保留，可在控制台查看。",
)
_QUOTA = Phrase(
    "{channel} has used {used} of its {quota} API calls this month. With `streaming: false` a reply "
    "costs one call; if your quota is larger, set `monthly_calls`.",
    "{channel} 本月已用 {used} 次 API 调用，额度 {quota} 次。设置 `streaming: false` 后每条回复只需一次调用；"
    "如果额度更高，请设置 `monthly_calls`。",
)


class Watchdog(Capability):
    def __init__(self, store: Store, current: CurrentTeam, accounts: Accounts) -> None:
        self._store, self._current, self._accounts = store, current, accounts
        self._down_since: dict[tuple[str, str], float] = {}  # by account, on the steady clock

    async def run(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            await self._store_counts()
            await self._store.retry_idempotent(self._look)

    async def close(self) -> None:
        await asyncio.gather(self._store_counts(), return_exceptions=True)

    async def _store_counts(self) -> None:
        for line in list(self._accounts.lines.values()):
            if calls := line.uncounted_calls:
                await self._store.run(self._count, line.channel, line.account, calls)
                line.uncounted_calls -= calls

    def _count(self, tx: Tx, channel: str, account: str, calls: int) -> None:
        team = self._current.team
        used, settings = (
            platform_calls.add(tx, channel, calls),
            team.config.account(channel, account),
        )
        quota = settings.monthly_calls if isinstance(settings, ChatAccount) else None
        if quota and used >= _LOW_SHARE * quota:
            text = team.crew.say(_QUOTA, channel=channel, used=used, quota=quota)
            about = f"quota:{channel}:{quota}:{platform_calls.month(tx)}"
            tell_admins(tx, team, text, about=about, every=31 * 86400)

    def _look(self, tx: Tx) -> None:
        team = self._current.team

        def alert(phrase: Phrase, via: tuple[str, str], about: str, **values: object) -> None:
            text = team.crew.say(phrase, account=".".join(via), **values)
            tell_admins(tx, team, text, about=f"{about}:{via}", every=_AGAIN_SECONDS, avoid=via)

        for key, line in list(self._accounts.lines.items()):
            if line.up or not line.fault:
                self._down_since.pop(key, None)
                continue
            since = self._down_since.setdefault(key, tx.steady - clock.age(tx, line.since))
            if (down := tx.steady - since) > DOWN_SECONDS:
                alert(_DOWN, key, "down", minutes=round(down / 60), reason=line.fault)
        for post, why in outbox.in_trouble(tx, _FAILED_ATTEMPTS, tx.steady - 3 * ROUND_SECONDS):
            alert(_UNSENT, (post.address.channel, post.address.account), "unsent", reason=why)
