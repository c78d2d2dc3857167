"""Has Feishu revoke the tokens of a consent that was withdrawn. Nothing else can use them by then."""

from channels.feishu import oauth
from crewgate.errors import DeliveryError
from crewgate.phrases import Phrase, Reason
from gateway.core.accounts import Accounts
from gateway.feishu_docs.asker import bot_of
from gateway.feishu_docs.records import WITHDRAWN, Grant, app_id_in, apps_of
from gateway.feishu_docs.seal import Seal
from gateway.team.loading import Team
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

_REVOKED = Phrase(
    "Feishu has revoked your tokens, and they are deleted here.",
    "飞书已撤销你的令牌，这里保存的令牌也已删除。",
)
_NOT_REVOKED = Phrase(
    "Your tokens are deleted here, but Feishu did not revoke them: {why}. You can remove the "
    "app's authorisation in Feishu.",
    "这里保存的令牌已删除，但飞书没有撤销它们：{why}。你可以在飞书中移除对该应用的授权。",
)
_NO_APP = Reason("the team no longer uses that app", "团队已不再使用该应用")


async def revoke(team: Team, accounts: Accounts, task: Task, store: Store) -> None:
    grants = await store.read(WITHDRAWN.get, task.id) or {}
    faults = [await _revoke_one(team, accounts, *each) for each in grants.items()]
    why = next(filter(None, faults), None)
    text = team.crew.say(_NOT_REVOKED, why=why) if why else team.crew.say(_REVOKED)
    await store.run_retrying(_end, task, text)


async def _revoke_one(team: Team, accounts: Accounts, key: str, grant: Grant) -> Reason | None:
    names = {app.app_id: name for name, app in apps_of(team.config).items()}
    if not (account := names.get(app_id_in(key))):
        return _NO_APP
    client, seal = bot_of(accounts, account).client, Seal(team.folder)
    try:
        await oauth.revoke(client, seal.open(grant.access), seal.open(grant.refresh))
    except DeliveryError as error:
        return error.reason
    return None


def _end(tx: Tx, task: Task, text: str) -> None:
    tasks.lanes.hold(tx, task)
    WITHDRAWN.drop(tx, task.id)
    tasks.end(tx, task, "done", text, outbox.add(tx, Post(task.origin.address, text), task))
