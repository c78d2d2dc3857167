"""Who is behind a task, which app acts for them, and who else can learn what the task reads."""

from dataclasses import dataclass

from agents.memory.privacy import can_reach_others
from agents.tools.tool import ToolError
from channels.feishu.channel import Feishu
from channels.feishu.drive import Drive
from channels.feishu.links import Link
from crewgate.message import Address, chat_of
from gateway.core.accounts import Accounts
from gateway.core.principals import is_program
from gateway.feishu_docs.records import CHANNEL, apps_of, listed_ids
from gateway.team.loading import Team
from store.tasks import Task


@dataclass(frozen=True)
class Asker:
    account: str
    bot: Drive
    ids: tuple[str, ...]  # on Feishu, best first; none if they are not known there
    is_nobody: bool  # no person asked
    group: str  # the Feishu group that the work belongs to
    is_direct: bool  # the work belongs to their own direct chat
    request: str
    travels: bool = False  # what is read may be written where people of other chats can read it

    @property
    def direct_chat(self) -> Address:
        return Address(CHANNEL, self.account, self.ids[0])

    def decision_on(self, link: Link) -> str:
        return ":".join((self.request, *self.ids[:1], link.token))


def bot_of(accounts: Accounts, account: str) -> Drive:
    """The account's own client, so that its calls count towards `monthly_calls`."""
    if not isinstance(adapter := accounts.channel(CHANNEL, account), Feishu):
        raise ToolError("the team's Feishu account is not running.")
    return Drive(adapter.client)


def asker_of(team: Team, accounts: Accounts, task: Task, agent: str) -> Asker:
    """Hand-offs, stages and schedules inherit the origin, so no agent's words can change this.

    Whoever steers the task is in its chat, and so counts among those who can learn what it reads.
    """
    origin, apps = task.origin, apps_of(team.config)
    address, sender = origin.address, None if origin.relayed else origin.sender
    if sender and (sender.is_bot or (not address.on_platform and is_program(sender.id))):
        sender = None
    on_feishu = address.channel == CHANNEL
    account = address.account if on_feishu else next(iter(apps), "")
    bot = bot_of(accounts, account)
    ids: tuple[str, ...] = ()
    if sender:
        if on_feishu:
            ids = sender.ids[:2]
        elif best := apps[account].mention_id(listed_ids(team.config, address, sender)):
            ids = (best,)
    is_the_chats = chat_of(origin.scope) == address.chat_key
    return Asker(
        account,
        bot,
        ids,
        is_nobody=sender is None,
        group=address.chat if on_feishu and address.kind == "group" and is_the_chats else "",
        is_direct=address.kind == "direct" and address.on_platform and is_the_chats,
        request=task.request,
        travels=bool(origin.project) or can_reach_others(team.config, (*origin.chain, agent)),
    )
