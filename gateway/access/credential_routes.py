"""Console sessions and API tokens. A member has these operations for their own."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crewgate.errors import ForbiddenError, InputError, NotFoundError
from crewgate.phrases import Reason
from crewgate.schema import nearest
from gateway.core import credentials
from gateway.core.principals import Principal
from gateway.team.loading import Team
from gateway.web.api import Body
from gateway.web.dependencies import ADMINS_ONLY, TheMember, TheStore, TheTeam
from store import audit, console_sessions
from store.console_sessions import NEVER, Holder, Kind
from store.sql import Tx

router = APIRouter(prefix="/api/v1", tags=["access"])

_ID_LENGTH = 12
_FROM_A_TOKEN = Reason(
    "A member's token cannot make another. Use the console.",
    "普通用户的令牌不能再创建令牌，请使用控制台。",
)


class Me(BaseModel):
    name: str
    admin: bool
    chats: list[str] | None = Field(description="All that the caller may see; null for an admin.")


class Listed(BaseModel):
    id: str
    label: str = Field(description="A token's name, or a session's browser.")
    holder: str = Field(description="The person or script that it acts as.")
    admin: bool
    made_by: str
    created_at: float
    expires_at: float | None
    current: bool = Field(description="This call was made with it.")


class NewToken(Body):
    name: str = Field(min_length=1, max_length=80, pattern=r"\S", description="What it is for.")
    person: str = Field("", description="It acts as this one of `people`. Default: the caller.")
    admin: bool = Field(False, description="It is a script's, and may do everything.")


class Created(Listed):
    token: str = Field(description="Shown only now.")


@router.get("/me")
async def me(who: TheMember) -> Me:
    """Who the caller is, and which chats they may see."""
    chats = None if who.admin else sorted(who.sees.chats | who.sees.rooms)
    return Me(name=who.name, admin=who.admin, chats=chats)


@router.get("/sessions")
async def sessions(who: TheMember, store: TheStore, team: TheTeam) -> list[Listed]:
    """Who is signed in to the console, newest first."""
    return list((await store.read(_within_reach, team, who, "session")).values())


@router.post("/sessions/{key}/revoke", status_code=204)
async def revoke_session(key: str, who: TheMember, store: TheStore, team: TheTeam) -> None:
    """Sign that browser out, on every node."""
    await store.run(_revoke, team, who, "session", key)


@router.get("/tokens")
async def tokens(who: TheMember, store: TheStore, team: TheTeam) -> list[Listed]:
    """The API tokens, newest first, without their secrets."""
    return list((await store.read(_within_reach, team, who, "token")).values())


@router.post("/tokens")
async def create_token(new: NewToken, who: TheMember, store: TheStore, team: TheTeam) -> Created:
    """Make an API token for a person or a script."""

    def create(tx: Tx) -> Created:
        holder = _holder(tx, team, who, new)
        secret = credentials.issue(tx, "token", holder, new.name.strip(), who.name)
        listed = _within_reach(tx, team, who, "token")[credentials.digest(secret)]
        audit.record(tx, who.name, "token.add", listed.label, listed.holder)
        return Created(**dict(listed), token=secret)

    return await store.run(create)


@router.post("/tokens/{key}/revoke", status_code=204)
async def revoke_token(key: str, who: TheMember, store: TheStore, team: TheTeam) -> None:
    """End the token that has this id or name, and its event streams."""
    await store.run(_revoke, team, who, "token", key)


def _holder(tx: Tx, team: Team, who: Principal, new: NewToken) -> Holder:
    own, people = console_sessions.find(tx, who.credential), team.config.people_by_name
    if not who.admin and (new.admin or new.person not in ("", who.person)):
        raise ForbiddenError(ADMINS_ONLY)
    if not who.admin and own and own.kind == "token":  # revoking it must be enough
        raise ForbiddenError(_FROM_A_TOKEN)
    if new.admin and new.person:
        raise InputError(
            Reason(
                "Give `person` or `admin`, not both: a person's token has their rights.",
                "`person` 和 `admin` 只能给一个：个人的令牌拥有其本人的权限。",
            )
        )
    # Or an admin who is removed would keep, in another's name, all that they could do.
    maker = own and (own.holder.maker or own.holder)
    if new.admin:
        return Holder(script=new.name.strip(), maker=maker)
    if own and who.accounts and new.person in ("", who.person):
        return own.holder
    if (person := new.person or new.name) in people:
        return Holder(person=person, maker=maker)
    raise NotFoundError(
        Reason(
            f"Nobody in `people` is called `{person}`. {nearest(person, people)} "
            "A script's token needs `admin` (--admin), and may then do everything.",
            f"`people` 中没有 `{person}`。{nearest(person, people).zh}"
            "脚本的令牌需要 `admin`（--admin），并拥有全部权限。",
        )
    )


def _within_reach(tx: Tx, team: Team, who: Principal, kind: Kind) -> dict[str, Listed]:
    """By digest."""
    return {
        each.id: Listed(
            id=each.id[:_ID_LENGTH],
            label=each.label,
            holder=holder.name,
            admin=holder.admin,
            made_by=each.made_by,
            created_at=each.created_at,
            expires_at=None if each.expires_at == NEVER else each.expires_at,
            current=each.id == who.credential,
        )
        for each in console_sessions.all_open(tx)
        if each.kind == kind
        and (holder := credentials.identify(tx, team, each.holder))
        and (who.admin or holder.id == who.id)
    }


def _revoke(tx: Tx, team: Team, who: Principal, kind: Kind, key: str) -> None:
    listed = _within_reach(tx, team, who, kind)
    found = [digest for digest, each in listed.items() if key in (each.id, each.label)]
    if not found:
        raise NotFoundError(
            Reason(f"There is no {kind} `{key}`.", f"没有 `{key}` 这个会话或令牌。")
        )
    if len(found) > 1:
        raise InputError(
            Reason(
                f"Several are called `{key}`. Give the id of one.",
                f"有多个名为 `{key}` 的条目，请给出其中一个的 ID。",
            )
        )
    console_sessions.end(tx, found[0])
    ended = listed[found[0]]
    audit.record(tx, who.name, "access.revoke", ended.label, ended.holder)
