"""Which chats may see a project. What an agent is shown, it may repeat where it is working."""

from collections.abc import Iterator
from itertools import islice

from crewgate.errors import NotFoundError
from crewgate.message import INTERNAL, LOCAL
from crewgate.phrases import Reason
from crewgate.schema import nearest
from orchestration.crew import Crew
from orchestration.ownership import may_control
from orchestration.workflows.state import Run
from store import runs
from store.sql import Tx
from store.tasks import Origin

MAX_LISTED = 30
_PAGE = 100


def may_see(crew: Crew, viewer: Origin, run: Run) -> bool:
    here = viewer.address
    if here.channel == LOCAL or any(chat.chat_key == here.chat_key for chat in run.chats):
        return True
    if viewer.sender is None:  # a heartbeat or a schedule: only if the console alone shows it
        return here.channel == INTERNAL
    if here.kind == "direct" and here.on_platform:
        return may_control(crew, viewer, run.task.origin)
    has_chat = any(chat.on_platform for chat in run.chats)
    return viewer.admin and run.given.started_by == "file" and not has_chat


def newest_visible(tx: Tx, crew: Crew, viewer: Origin) -> list[Run]:
    return list(islice((run for run in _all(tx) if may_see(crew, viewer, run)), MAX_LISTED))


def _all(tx: Tx) -> Iterator[Run]:
    before = None
    while rows := runs.page(tx, runs.PROJECT, None, before, _PAGE):
        yield from (Run(tx, row) for row in rows)
        before = rows[-1].id


def find(tx: Tx, crew: Crew, viewer: Origin, name: str) -> Run:
    """A project that may not be seen gets the same answer as one that does not exist."""
    key = runs.newest(tx, runs.PROJECT, name)
    if key and may_see(crew, viewer, run := Run.read(tx, key)):
        return run
    hint = nearest(name, [each.name for each in newest_visible(tx, crew, viewer)])
    raise NotFoundError(
        Reason(
            f"There is no project `{name}` that this chat may see. ",
            f"没有本会话可以查看的项目 `{name}`。",
        )
        + hint
    )
