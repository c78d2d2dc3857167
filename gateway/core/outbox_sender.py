"""Sends the outbox: in order in each chat, at once, and again until the platform has it."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from channels.protocol import ChatAccount, Editor, Speaker, is_speaker
from crewgate.backoff import backoff
from crewgate.errors import DeliveryError
from crewgate.folders import stored_path
from crewgate.message import Address, Mention, Outbound
from crewgate.phrases import Phrase, Reason
from gateway.core import roster
from gateway.core.accounts import Accounts
from gateway.team.loading import CurrentTeam, Team
from store import clock, leases, moved_groups, outbox
from store.engine import Store
from store.lanes import Superseded
from store.outbox import Delivery, Post
from store.signals import REQUEST_CHANGED
from store.slots import fill_slot, slots
from store.sql import Tx

log = structlog.get_logger()

PREVIEW = "preview:"  # starts the name of a slot that is replaced only once
PATIENCE = 24 * 3600
LONGEST_PAUSE = 30.0
_TRIES = 3  # before an internal error counts as a refusal, or a group's bot as broken
_BENCH_SECONDS = 120.0  # how long a broken bot leaves its groups to the others
_REFUSED = Phrase(
    "{who}'s reply was refused by the platform: {reason} (request {request})",
    "{who} 的回复被平台拒绝：{reason}（请求 {request}）",
)


@dataclass(frozen=True, slots=True)
class Plan:
    outbound: Outbound
    replaces: str = ""  # the platform's id of the message in the post's slot


def plan(tx: Tx, team: Team, post: Post, broken: Collection[tuple[str, str]] = ()) -> Plan:
    """Settle which bot speaks, under what name, and who is really mentioned."""
    config, router, address = (
        team.config,
        team.crew.router,
        moved_groups.current_address(tx, post.address),
    )
    known = roster.presence(tx, address) if address.kind == "group" else None

    def own_bot(agent: str) -> str | None:
        account = router.own_account(address.channel, agent)
        return account if account and known is not None and known.get(account, True) else None

    def can_stand_in(account: str) -> bool:
        settings = config.account(address.channel, account)
        return isinstance(settings, ChatAccount) and (address.channel, account) not in broken

    filled = slots.get(tx, address.room, post.slot) if post.slot else None
    account = filled.account if filled else own_bot(post.agent) or address.account
    replaces = filled.platform_id if filled else ""
    if known and (address.channel, account) in broken:  # the group's other posts wait behind this
        present = (each for each in (address.account, *known) if known.get(each))
        if stand_in := next(filter(can_stand_in, present), None):
            account, replaces = stand_in, ""
    speaking = replace(address, account=account)
    mentions = [
        Mention(label, target)
        for label, name in post.people
        if (target := roster.mention_id(tx, config, speaking, name))
    ]
    mentions += [
        Mention(label, target)
        for label, ids in post.others
        if (target := roster.mention_id_among(config, speaking, ids))
    ]
    bots = roster.bots(tx, address.channel) if post.agents else {}
    mentions += [
        Mention(label, bot.id)
        for label, agent in post.agents
        if (bot := bots.get(own_bot(agent) or ""))
    ]
    as_itself = (
        len(config.agents) == 1 or router.owners.get((address.channel, account)) == post.agent
    )
    agent = config.by_id.get(post.agent)
    is_late = post.late_note and tx.steady > post.late_after
    outbound = Outbound(
        speaking,
        f"{post.text}\n\n{post.late_note}" if is_late else post.text,
        speaker="" if as_itself else post.name,
        mentions=(*mentions, *post.mentions),
        reply_to=post.reply_to if address.chat == post.address.chat else "",
        buttons=post.buttons,
        files=tuple(str(stored_path(team.crew.folder, name)) for name in post.files),
        icon=agent.icon if agent else "",
    )
    return Plan(outbound, replaces)


class OutboxSender:
    def __init__(self, store: Store, current: CurrentTeam, accounts: Accounts, node: str) -> None:
        self._store, self._current = store, current
        self._accounts, self._node = accounts, node
        self._broken: dict[tuple[str, str], float] = {}  # by channel and account: until when

    async def work(self, row: int, room: str) -> None:
        store, checked = self._store, time.monotonic()
        try:
            claimed = await store.retry_idempotent(self._claim, row, room)
        except Exception as error:  # a post that cannot even be planned must not block its chat
            log.exception("post set aside", row=row)
            reason = self._current.team.crew.say(_internal(error))
            await store.retry_idempotent(outbox.set_aside, row, room, reason)
            return
        if claimed is None:
            return
        delivery, planned = claimed
        try:
            await self._send(delivery, planned, checked)
        except Superseded:
            raise
        except Exception as error:
            if not isinstance(error, DeliveryError):
                log.exception("adapter failed", request=delivery.request)
                again = delivery.attempts < _TRIES  # a reload may have closed the adapter under us
                error = DeliveryError(
                    _internal(error), outcome="uncertain" if again else "rejected"
                )
            elif error.outcome == "retry" and not error.wait and delivery.attempts >= _TRIES:
                self._bench(planned.outbound.address)
            log.warning(
                "send failed", request=delivery.request, outcome=error.outcome, reason=str(error)
            )
            await store.retry_idempotent(
                self._after_failure, delivery, planned.outbound.address, error
            )

    def _bench(self, via: Address) -> None:
        """Unless the whole platform is away, when no other bot would do better."""
        bot, lines = (via.channel, via.account), self._accounts.lines
        others = (line for key, line in lines.items() if key[0] == via.channel and key != bot)
        if via.kind == "group" and any(line.up or line.standby for line in others):
            log.warning("other bots speak for this one in its groups", account=".".join(bot))
            self._broken[bot] = time.monotonic() + _BENCH_SECONDS

    def _claim(self, tx: Tx, row: int, room: str) -> tuple[Delivery, Plan] | None:
        if (delivery := outbox.claim(tx, row, room, self._node)) is None:
            return None
        broken = [bot for bot, until in self._broken.copy().items() if until > time.monotonic()]
        return delivery, plan(tx, self._current.team, delivery.post, broken)

    async def _send(self, delivery: Delivery, planned: Plan, checked: float) -> None:
        """`checked` is when the claim was last known to stand."""
        address, store = planned.outbound.address, self._store
        channel = self._accounts.channel(address.channel, address.account)
        if not is_speaker(channel):
            reason = Reason(
                f"the account {address.channel}.{address.account} is not running",
                f"账号 {address.channel}.{address.account} 没有在运行",
            )
            raise DeliveryError(reason, outcome="retry")
        parts = list(channel.render(outbound := planned.outbound))
        if outbound.mentions and delivery.post.people and delivery.post.slot.startswith(PREVIEW):
            # A mention that arrives by an edit notifies nobody.
            labels = " ".join(label for label, _ in delivery.post.people)
            parts += channel.render(_only(outbound, f"{labels} ↑"))
        if len(parts) <= delivery.parts_sent:
            await store.retry_idempotent(outbox.mark_sent, delivery)
        for index in range(delivery.parts_sent, len(parts)):
            if store.shared and time.monotonic() - checked > leases.LEASE_SECONDS / 2:
                await store.retry_idempotent(
                    outbox.lanes.hold, delivery
                )  # a frozen node is replaced
            edited = "" if index else await _edit(channel, delivery.post, planned, parts[0])
            key = f"{delivery.key}-{index}"
            platform_id = edited or await channel.send(address, parts[index], key)
            checked = time.monotonic()
            await store.retry_idempotent(_record, delivery, address, index, len(parts), platform_id)

    def _after_failure(
        self, tx: Tx, delivery: Delivery, via: Address, error: DeliveryError
    ) -> None:
        outbox.lanes.hold(tx, delivery)
        if delivery.request:
            tx.signal(REQUEST_CHANGED, delivery.request)
        say = self._current.team.crew.say
        post, reason = delivery.post, say(error.reason)
        if error.outcome == "absent" and via.kind == "group":
            roster.note_presence(tx, via, False)
            if via.account != post.address.account:  # the bot that was asked speaks instead
                slots.drop(tx, via.room, post.slot)
                return outbox.lanes.retry(tx, delivery, 0, reason)
        if (
            error.outcome in ("retry", "uncertain")
            and clock.age(tx, delivery.created_at) < PATIENCE
        ):
            pause = backoff(delivery.attempts, LONGEST_PAUSE)
            return outbox.lanes.retry(tx, delivery, error.wait or pause, reason)
        outbox.mark_failed(tx, delivery, reason)
        if error.outcome == "rejected" and post.agent:
            text = say(_REFUSED, who=post.name, reason=reason, request=delivery.request)
            slot = post.slot if post.slot.startswith(PREVIEW) else ""
            outbox.add(tx, Post(post.address, text, slot=slot), request=delivery.request)
        return None


async def _edit(channel: Speaker, post: Post, planned: Plan, part: object) -> str:
    """The message's id, or "" to post anew: the slot is empty, or its message too old or gone."""
    if not (planned.replaces and isinstance(channel, Editor)):
        return ""
    edit = partial(channel.edit, planned.outbound.address, planned.replaces)
    try:
        return await edit(part) or planned.replaces
    except DeliveryError as error:
        if error.outcome != "rejected":
            raise
        if post.slot.startswith(PREVIEW):  # it may be only this content that was refused
            with suppress(DeliveryError):
                await edit(channel.render(_only(planned.outbound, "↓"))[0])
        return ""


def _only(outbound: Outbound, text: str) -> Outbound:
    return replace(outbound, text=text, buttons=(), files=())


def _internal(error: Exception) -> Reason:
    return Reason(
        f"an internal error ({type(error).__name__})", f"内部错误（{type(error).__name__}）"
    )


def _record(
    tx: Tx, delivery: Delivery, via: Address, index: int, parts: int, platform_id: str
) -> None:
    last = index + 1 == parts
    outbox.mark_part_sent(tx, delivery, index + 1, via.account, platform_id, last=last)
    if (slot := delivery.post.slot).startswith(PREVIEW):
        slots.drop(tx, via.room, slot)
    elif slot and index == 0:
        fill_slot(tx, via, slot, platform_id)
    if via.account != delivery.post.address.account:
        roster.note_presence(tx, via, True)
