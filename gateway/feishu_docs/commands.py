"""`/feishu`: withdraws a person's consent, and takes the buttons of their cards."""

from dataclasses import replace

from crewgate.phrases import Phrase
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.feishu_docs.records import (
    CARDS,
    CHANNEL,
    DECISIONS,
    GRANTS,
    REVOKING,
    WAITING_READ,
    WITHDRAWN,
    Grant,
    WaitingRead,
    listed_ids,
    stored_keys,
)
from gateway.team.loading import Team
from routing.words import fold
from store import tasks
from store.sql import Tx

_GIVEN = Phrase(
    "Agents may read Feishu documents with your rights, when you ask them to. "
    "`/feishu forget` withdraws that.",
    "你提出请求时，成员可以用你的权限读取飞书文档。发送 `/feishu forget` 可撤回授权。",
)
_NOT_GIVEN = Phrase(
    "The team holds no consent of yours. You get a card when one is needed.",
    "团队没有你的授权。需要时会给你发送卡片。",
)
_FORGOTTEN = Phrase(
    "Your consent is withdrawn. What was read already stays in its conversation.",
    "已撤回授权。已经读取的内容仍留在原对话中。",
)
_FORGET = ("forget", "撤回")
_UNKNOWN = Phrase(
    "Nothing has changed. `/feishu` shows your consent, and `/feishu forget` withdraws it.",
    "没有做任何更改。发送 `/feishu` 查看授权，发送 `/feishu forget` 撤回授权。",
)
_NOT_YOURS = Phrase("No such read is waiting for you.", "没有这个等待你确认的读取。")
_YES = Phrase("It may be read there, for this request.", "已允许在这次请求中读取。")
_NO = Phrase("It will not be read there.", "不会在那里读取。")


def _feishu(tx: Tx, arrival: Arrival, rest: str) -> str:
    config, sender, channel = arrival.team.config, arrival.inbound.sender, arrival.address.channel
    own = sender.ids if channel == CHANNEL else ()
    word, _, number = fold(rest).strip().rstrip(".!。").partition(" ")
    if word in ("yes", "no"):
        return arrival.team.crew.say(_decide(tx, own, number.strip(), word == "yes"))
    if word and word not in _FORGET:  # they may take any other answer for a withdrawal
        return arrival.team.crew.say(_UNKNOWN)
    if not (keys := stored_keys(tx, {*own, *listed_ids(config, arrival.address, sender)})):
        return arrival.team.crew.say(_NOT_GIVEN)
    if word in _FORGET:
        return arrival.team.crew.say(_forget(tx, arrival, keys))
    return arrival.team.crew.say(_GIVEN if _grants(tx, arrival.team, keys) else _NOT_GIVEN)


def _forget(tx: Tx, arrival: Arrival, keys: list[str]) -> Phrase:
    for key in keys:
        tx.lock(key)
    grants = _grants(tx, arrival.team, keys)
    for key in keys:
        GRANTS.drop(tx, key)
        if card := CARDS.get(tx, key):
            failure = "they have withdrawn their consent"
            CARDS.put(tx, key, replace(card, code="", failure=failure, failed_at=tx.steady))
    if not grants:
        return _NOT_GIVEN
    origin, request, lane = arrival.origin, arrival.request, f"/{REVOKING}|{arrival.address.room}"
    task = tasks.start(
        tx, origin, turns=0, request=request, kind=REVOKING, input=arrival.text, lane=lane
    )
    WITHDRAWN.put(tx, task.id, grants)
    return _FORGOTTEN


def _grants(tx: Tx, team: Team, keys: list[str]) -> dict[str, Grant]:
    from gateway.feishu_docs.seal import Seal  # late, because cryptography is slow to import

    seal = Seal(team.folder)
    return {key: grant for key in keys if (grant := seal.usable_grant(tx, key))}


def _decide(tx: Tx, ids: tuple[str, ...], number: str, agrees: bool) -> Phrase:
    """Not even an admin decides for another person."""
    task = tasks.get(tx, int(number)) if number.isdecimal() and len(number) < 16 else None
    if not (task and task.kind == WAITING_READ and task.state in tasks.OPEN):
        return _NOT_YOURS
    if set(ids).isdisjoint((read := WaitingRead.of(task)).decider):
        return _NOT_YOURS
    DECISIONS.put(tx, read.decision, agrees)
    return _YES if agrees else _NO


# Someone who is admitted only in a group is a stranger in the direct chat that gets their cards.
FEISHU_COMMAND = Command(
    "feishu",
    Phrase("Show or withdraw your consent to read documents", "查看或撤回读取文档的授权"),
    _feishu,
    for_strangers=True,
)
