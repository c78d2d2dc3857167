"""Lists, adds, changes and deletes schedules, for admins."""

from dataclasses import replace

from fastapi import APIRouter
from pydantic import BaseModel, Field

from agents.tools.tool import ToolError
from crewgate.errors import InputError, NotFoundError
from crewgate.phrases import Reason
from gateway.chat.routes import find_agent, local_address
from gateway.core.principals import Principal
from gateway.schedules import times
from gateway.schedules.tool import MAX_TEXT
from gateway.team.loading import Team
from gateway.web.api import Body, Limit, RowId, Skip
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from gateway.web.idempotency import Once
from gateway.web.revisions import FromRevision, require_revision, revision_of
from store import audit, chat_schedules, clock
from store.chat_schedules import ChatSchedule
from store.lanes import CHAT
from store.sql import LAST_ID, Tx
from store.tasks import Origin

router = APIRouter(prefix="/api/v1/schedules", tags=["settings"])

_ENDED = Reason("This schedule has ended, or was deleted.", "这个定时任务已结束或已被删除。")
_NO_TEXT = Reason("Say what to post or to do.", "请填写要发送或要做的内容。")


class ScheduleView(BaseModel):
    id: int
    revision: str
    room: str
    owner: str = Field(description="Who made it. A task runs with their rights.")
    agent: str
    text: str
    run: bool = Field(description="`text` is a task for the agent, not a reminder to post.")
    cron: str = Field(description="Empty: it fires once.")
    zone: str
    due: float


class Timing(Body):
    text: str | None = Field(None, max_length=MAX_TEXT)
    at: str | None = Field(None, description="Once, at `YYYY-MM-DD HH:MM` in its zone.")
    cron: str | None = Field(None, max_length=200, description="Instead of `at`.")


class NewSchedule(Timing):
    agent: str = Field("", description="Default: the default agent.")
    run: bool = False


class ScheduleChange(Timing, FromRevision):
    pass


def zone_of(who: Principal, team: Team) -> str:
    person = team.config.people_by_name.get(who.person)
    return (person.timezone if person else None) or team.config.timezone


def _view(tx: Tx, schedule: ChatSchedule) -> ScheduleView:
    origin = schedule.origin
    return ScheduleView(
        id=schedule.id,
        # A repeating one moves on by itself, which is nobody's edit.
        revision=revision_of(schedule.text, schedule.cron or schedule.due),
        room=origin.address.room,
        owner=origin.sender.name if origin.sender else "",
        agent=schedule.agent,
        text=schedule.text,
        run=schedule.run,
        cron=schedule.cron,
        zone=schedule.zone,
        due=schedule.due_on_wall(tx),
    )


def _with(tx: Tx, team: Team, schedule: ChatSchedule, given: Timing) -> ChatSchedule:
    if not (text := (schedule.text if given.text is None else given.text).strip()):
        raise InputError(_NO_TEXT)
    if schedule.id and given.at is None and given.cron is None:
        return replace(schedule, text=text)
    at, cron = (given.at or "").strip(), " ".join((given.cron or "").split())
    try:
        due = times.read_due(tx, "", at, cron, schedule.zone, team.config.limits.schedule_interval)
    except ToolError as error:
        raise InputError(error.reason) from None
    now = clock.shared_wall(tx)
    return replace(schedule, text=text, cron=cron, due=due, steady=False, set_at=now)


def _unchanged(tx: Tx, number: int, revision: str) -> ChatSchedule:
    tx.lock("chat schedules")  # or a firing would store the old time again
    if not (found := chat_schedules.get(tx, number)):
        raise NotFoundError(_ENDED)
    require_revision(revision, _view(tx, found).revision)
    return found


@router.get("")
async def schedules(
    who: TheAdmin, store: TheStore, skip: Skip = 0, limit: Limit = 50
) -> list[ScheduleView]:
    """Every chat's reminders and scheduled tasks, oldest first."""

    def read(tx: Tx) -> list[ScheduleView]:
        found = chat_schedules.oldest(tx, min(skip + limit, LAST_ID))
        return [_view(tx, each) for each in found[skip:]]

    return await store.read(read)


@router.post("")
async def add_schedule(
    given: NewSchedule, who: TheAdmin, team: TheTeam, once: Once
) -> ScheduleView:
    """Add one in the console's team room. For another chat, ask an agent there."""
    agent = find_agent(team, given.agent) if given.agent else team.config.default_agent.id
    address, zone = local_address(None, ""), zone_of(who, team)
    origin = Origin(address, address.room, who.sender, admin=True, source=CHAT + who.name)
    blank = ChatSchedule(0, origin, agent, "", given.run, "", zone, 0, False, 0)

    def add(tx: Tx) -> ScheduleView:
        added = chat_schedules.add(tx, _with(tx, team, blank, given))
        audit.record(tx, who.name, "schedule.add", f"#{added.id}", added.text)
        return _view(tx, added)

    return ScheduleView(**await once.run(add))


@router.post("/{number}")
async def change_schedule(
    number: RowId, given: ScheduleChange, who: TheAdmin, store: TheStore, team: TheTeam
) -> ScheduleView:
    """Change its text or its time. Its chat and its owner stay."""

    def change(tx: Tx) -> ScheduleView:
        changed = _with(tx, team, _unchanged(tx, number, given.revision), given)
        chat_schedules.rewrite(tx, changed)
        audit.record(tx, who.name, "schedule.edit", f"#{number}", changed.text)
        return _view(tx, changed)

    return await store.run(change)


@router.post("/{number}/remove", status_code=204)
async def remove_schedule(
    number: RowId, given: FromRevision, who: TheAdmin, store: TheStore
) -> None:
    """Delete it. A task that it has started goes on."""

    def remove(tx: Tx) -> None:
        chat_schedules.drop(tx, found := _unchanged(tx, number, given.revision))
        audit.record(tx, who.name, "schedule.remove", f"#{number}", found.text)

    await store.run(remove)
