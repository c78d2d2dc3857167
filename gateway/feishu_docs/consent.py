"""One person's consent to one app: asks for it, keeps its tokens sealed, and refreshes them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from channels.feishu import oauth
from channels.feishu.drive import Drive
from crewgate.errors import DeliveryError
from crewgate.phrases import Phrase
from gateway.feishu_docs.asker import Asker
from gateway.feishu_docs.records import CARDS, GRANTS, Card, Grant, consent_key
from gateway.feishu_docs.seal import Seal
from gateway.team.loading import Team
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx

_MARGIN = 300  # a read of many pages must not outlive its token
_CLAIM_SECONDS = 2 * oauth.TIMEOUT_SECONDS
_LOOK_SECONDS = 0.1
_LATE = "they did not consent in time"
_CARD = Phrase(
    "To open a document for you, the team needs your consent to read with your rights: "
    "[give it here]({url}), within {minutes} minutes. It is used only for your own requests, and "
    "`/feishu forget` withdraws it. The link works only for you.",
    "为了替你打开文档，团队需要你授权以你的权限读取：请在 {minutes} 分钟内[点此授权]({url})。"
    "授权只用于你自己的请求，发送 `/feishu forget` 可撤回。这个链接只对你本人有效。",
)
_SOMEONE_ELSE = Phrase(
    "Someone else used your link, so nothing was authorised. Ask again for a new one.",
    "你的授权链接被其他人使用了，因此没有保存任何授权。请重新提出请求以获取新链接。",
)
_refreshes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


class Consent:
    def __init__(self, team: Team, store: Store, asker: Asker) -> None:
        self._team, self._store, self._asker = team, store, asker
        self._client = asker.bot.client
        self._key = consent_key(self._client.settings, asker.ids[0])
        self._seal = Seal(team.folder)

    async def drive(self, refused: Drive | None = None) -> Drive | None:
        """The person's own view, if they have consented. `refused` had a token that is stale."""
        stale = refused.user_token if refused else ""
        while True:
            grant, is_good, is_ours = await self._store.run(self._claim_refresh, stale)
            if grant is None:
                return None
            if is_good:
                return Drive(self._client, self._seal.open(grant.access))
            if is_ours:
                # A stopped turn must not lose the answer: the old refresh token is spent by then.
                _refreshes.add(refresh := asyncio.create_task(self._refresh(grant)))
                refresh.add_done_callback(_refreshes.discard)
                await asyncio.shield(refresh)
                stale = ""
            else:
                await asyncio.sleep(_LOOK_SECONDS)

    async def forget(self) -> None:
        await self._store.run(self._drop)

    def _drop(self, tx: Tx) -> None:
        tx.lock(self._key)
        GRANTS.drop(tx, self._key)

    def _claim_refresh(self, tx: Tx, stale: str) -> tuple[Grant | None, bool, bool]:
        """The grant, whether it can be used as it is, and whether we are to refresh it."""
        tx.lock(self._key)
        if not (grant := self._seal.usable_grant(tx, self._key)):
            return None, False, False
        if self._seal.open(grant.access) != stale and tx.steady < grant.good_until:
            return grant, True, False
        if is_ours := tx.steady >= grant.busy_until:
            GRANTS.put(tx, self._key, replace(grant, busy_until=tx.steady + _CLAIM_SECONDS))
        return grant, False, is_ours

    async def _refresh(self, old: Grant) -> None:
        def settle(tx: Tx, tokens: oauth.Tokens | None, is_ended: bool) -> None:
            tx.lock(self._key)
            if not (now := GRANTS.get(tx, self._key)) or now.access != old.access:
                return  # withdrawn or given anew meanwhile
            if is_ended:
                self._drop(tx)
            else:
                GRANTS.put(tx, self._key, self._grant(tx, tokens) if tokens else old)

        tokens, is_ended = None, not (token := self._seal.open(old.refresh))
        try:
            tokens = None if is_ended else await oauth.refresh(self._client, token)
        except oauth.OAuthError as error:
            if not (is_ended := error.ends_consent):  # an outage must not erase a consent
                raise
        finally:
            await self._store.retry_idempotent(settle, tokens, is_ended)

    async def ask(self, since: float) -> Card | None:
        """One step towards consent, for a read that has waited since then. None: it is given."""
        card, is_our_step = await self._store.run(self._claim_step, since)
        if card and is_our_step:
            await (self._poll(card) if card.code else self._send(card))
            card, _ = await self._store.run(self._claim_step, since, False)
        return card

    def _claim_step(self, tx: Tx, since: float, may_claim: bool = True) -> tuple[Card | None, bool]:
        tx.lock(self._key)
        if self._seal.usable_grant(tx, self._key):
            return None, False
        card = CARDS.get(tx, self._key)
        if not card or (card.failed_at if card.failure else card.until) < since:
            card = Card(tasks.new_id(), tx.steady, until=tx.steady + 2 * _CLAIM_SECONDS)
        if is_ours := may_claim and not card.failure and tx.steady >= card.next_poll:
            card = replace(card, next_poll=tx.steady + _CLAIM_SECONDS)
            CARDS.put(tx, self._key, card)
        return card, is_ours

    async def _send(self, card: Card) -> None:
        try:
            device = await oauth.begin(self._client)
        except DeliveryError as error:
            return await self._fail(card, f"their consent could not be asked for ({error})")

        def post(tx: Tx) -> None:
            text = self._team.crew.say(_CARD, url=device.url, minutes=int(device.life // 60))
            outbox.add(tx, Post(self._asker.direct_chat, text))
            sent = replace(card, code=self._seal.close(device.code), until=tx.steady + device.life)
            self._poll_later(tx, sent, device.interval)

        return await self._change(card, post)

    async def _poll(self, card: Card) -> None:
        """Even after the card's time, since they may have consented while we were down."""
        try:
            tokens = await oauth.redeem(self._client, self._seal.open(card.code))
            who = await Drive(self._client, tokens.access).call("GET", "/authen/v1/user_info")
        except DeliveryError as error:
            word = error.error if isinstance(error, oauth.OAuthError) else ""
            if word == "access_denied":
                return await self._fail(card, "they declined to consent")
            if word == "expired_token" or self._store.clock.now() > card.until:
                return await self._fail(card, _LATE)
            if word not in ("authorization_pending", "slow_down") and error.outcome == "rejected":
                return await self._fail(card, f"their consent failed ({error})")
            interval = card.interval + 5 * (word == "slow_down")
            return await self._change(card, lambda tx: self._poll_later(tx, card, interval))
        if {who.get("union_id"), who.get("open_id")}.isdisjoint(self._asker.ids):
            return await self._fail(card, "someone else used their consent card", _SOMEONE_ELSE)

        def keep(tx: Tx) -> None:
            GRANTS.put(tx, self._key, self._grant(tx, tokens))
            CARDS.drop(tx, self._key)

        return await self._change(card, keep)

    def _poll_later(self, tx: Tx, card: Card, interval: float) -> None:
        CARDS.put(tx, self._key, replace(card, interval=interval, next_poll=tx.steady + interval))

    async def _fail(self, card: Card, why: str, notice: Phrase | None = None) -> None:
        def fail(tx: Tx) -> None:
            CARDS.put(tx, self._key, replace(card, code="", failure=why, failed_at=tx.steady))
            if notice:
                outbox.add(tx, Post(self._asker.direct_chat, self._team.crew.say(notice)))

        await self._change(card, fail)

    async def _change(self, card: Card, change: Callable[[Tx], None]) -> None:
        def unless_withdrawn(tx: Tx) -> None:
            tx.lock(self._asker.direct_chat.room)  # first, as `/feishu forget` has them
            tx.lock(self._key)
            if CARDS.get(tx, self._key) == card:
                change(tx)

        await self._store.retry_idempotent(unless_withdrawn)

    def _grant(self, tx: Tx, tokens: oauth.Tokens) -> Grant:
        good_until = tx.steady + max(tokens.life - _MARGIN, tokens.life / 2, 1)
        access, refresh = map(self._seal.close, (tokens.access, tokens.refresh))
        return Grant(access, refresh, good_until, tx.steady + max(tokens.life, tokens.refresh_life))
