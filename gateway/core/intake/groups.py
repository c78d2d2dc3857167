"""What is particular to groups: our several bots in one, and changes to the group itself."""

from dataclasses import dataclass, replace

from channels.protocol import ChatAccount
from crewgate.message import Address, Button, ChatChange, Departure, Inbound
from crewgate.phrases import Phrase, Reason
from gateway.core import roster
from gateway.core.intake import admission
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.gathering import GATHER
from gateway.team.loading import Team
from routing.bindings import RoutingDecision
from store import chat_titles, moved_groups, outbox, receipts, tasks, transcript, visibility
from store.outbox import Post
from store.sql import Tx
from store.tasks import ROUTE, Task

ADDRESSED = ("mention", "reply", "answer")  # the tiers of a copy that is sure whom it is for
FOR_ANOTHER = RoutingDecision(
    (),
    "ignored",
    Reason("another of our bots saw whom it addresses", "我们的另一个机器人已看出它是发给谁的"),
)
WAIT_FOR_UNSEEN_BOT, WAIT_FOR_REPLIED_BOT = 3.0, 1.0

_OFFER = Phrase(
    "Hello. I answer everyone here once an admin admits this group, with the button or /allow.",
    "大家好。管理员点击按钮或发送 /allow 放行本群后，我就会回复所有人。",
)
_ADMIT = Phrase("Admit this group", "放行本群")


@dataclass(frozen=True, slots=True)
class BotsInChat:
    """Our bots in a chat, as one bot's copy of a message shows them."""

    carrier: str  # the account that answers go through, whichever copy came first
    others: tuple[str, ...] = ()
    may_be_more: bool = False  # one is known neither to be here nor to be absent
    another_is_mentioned: bool = False
    another_is_replied_to: bool = False  # under a number that means nothing to this bot


def bots_in_chat(tx: Tx, team: Team, message: Inbound) -> BotsInChat:
    address = message.address
    if address.kind == "direct" or not address.on_platform:
        return BotsInChat(address.account)
    if not (known := roster.presence(tx, address)).get(address.account):
        roster.note_presence(tx, address, True)
    listed = team.config.channels.get(address.channel, {})
    accounts = [name for name, account in listed.items() if account.enabled]
    if len(accounts) < 2:
        return BotsInChat(address.account)
    # One of our bots may see another under an id of its own, so the label counts too.
    named = {part for mention in message.mentions for part in (mention.id, mention.label.lower())}
    bots = roster.bots(tx, address.channel) if named or message.reply_author else {}
    bots = {name: bot for name, bot in bots.items() if name in accounts and name != address.account}
    mentioned = [name for name, bot in bots.items() if named & {bot.id, bot.label.lower()}]
    replied_to = bool(message.shared_id) and any(
        bot.id == message.reply_author and known.get(name) for name, bot in bots.items()
    )
    present = roster.accounts_in(team.config, address, known | dict.fromkeys(mentioned, True))
    others = tuple(name for name in present if name != address.account and name in accounts)
    unseen = {*accounts} - {address.account, *known, *present}
    called = {*mentioned, *([address.account] if message.mentions_bot else [])}
    heard = {address.account, *(name for name in others if known.get(name))}
    carrier = next((name for name in accounts if name in (called or heard)), address.account)
    return BotsInChat(carrier, others, bool(unseen), bool(mentioned), replied_to)


def seconds_to_wait_for_copies(
    arrival: Arrival, bots: BotsInChat, decision: RoutingDecision
) -> float:
    """How long to wait for another bot's copy, which may show whom the message addresses."""
    if decision.tier in ADDRESSED or bots.another_is_mentioned:
        return 0
    if _may_name_an_unseen_bot(arrival, bots):
        return WAIT_FOR_UNSEEN_BOT
    traits = arrival.team.config.traits(arrival.address.channel)
    blind = traits.hides_replies and not arrival.inbound.mentions_bot
    return WAIT_FOR_REPLIED_BOT if blind and bots.others else 0


def _may_name_an_unseen_bot(arrival: Arrival, bots: BotsInChat) -> bool:
    return bots.may_be_more and bool(arrival.team.crew.router.names.mentioned_in(arrival.text))


def _guesses(tx: Tx, arrival: Arrival) -> list[Task]:
    """What copies of the message started in doubt, and is still held back."""
    started = tasks.of_request(tx, arrival.request) if arrival.copies else ()
    return [
        task
        for task in started
        if task.kind in (ROUTE, GATHER) and task.state in tasks.OPEN and task.attempt.held_until
    ]


def withdraw_guesses(tx: Tx, arrival: Arrival) -> None:
    if held := _guesses(tx, arrival):
        why = arrival.team.crew.say(FOR_ANOTHER.why)
        for task in held:
            tasks.end(tx, task, "done", why)  # "stopped" would mark the whole request
        receipts.amend(tx, arrival.message, "", why)
        arrival.copies = receipts.of_message(tx, arrival.message)


def release_guesses(tx: Tx, arrival: Arrival, bots: BotsInChat) -> None:
    """After the last bot's copy there is nothing to wait for."""
    if len(arrival.copies) < len(bots.others) or _may_name_an_unseen_bot(arrival, bots):
        return
    for task in _guesses(tx, arrival):
        task.attempt.held_until = 0
        tasks.save(tx, task)
        if task.state == "ready":
            tasks.lanes.retry(tx, task, 0, "")


def accept_change(tx: Tx, team: Team, change: ChatChange) -> None:
    address = moved_groups.original_address(tx, change.address)
    tx.lock(address.room)
    if change.what == "renamed":
        chat_titles.note(tx, change.address, change.title)
        return
    if change.what == "moved":
        if moved_groups.note_move(tx, address, change.moved_to):
            transcript.forget_platform_ids(tx, address.room)  # the new chat numbers afresh
        return
    someone_was_here = any(roster.presence(tx, address).values())
    roster.note_presence(tx, address, change.what == "joined")
    if change.what == "joined" and not someone_was_here and not _is_open(tx, team, address):
        say = team.crew.say
        button = Button(say(_ADMIT), "/allow")
        outbox.add(tx, Post(replace(address, thread=""), say(_OFFER), buttons=(button,)))


def accept_departure(tx: Tx, departure: Departure) -> None:
    address = moved_groups.original_address(tx, departure.address)
    tx.lock(address.room)
    for person in departure.people:
        visibility.note_departure(tx, address, person)


def _is_open(tx: Tx, team: Team, address: Address) -> bool:
    account = team.config.account(address.channel, address.account)
    if not isinstance(account, ChatAccount) or address.kind != "group":
        return True
    listed = account.allowed_groups & {"*", *address.chat_ids} or "*" in account.allow_from
    return bool(listed) or admission.is_group_admitted(tx, address)
