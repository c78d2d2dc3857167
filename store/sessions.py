"""The conversations of one room and one scope. The scope is part of each query."""

from sqlalchemy import ColumnElement, Dialect, and_, bindparam, func, select

from store.sql import Sql, Tx, json_text
from store.tables import messages, tasks
from store.tasks import TURN, Task
from store.tasks.records import from_row

_c = tasks.c


def _in_scope(dialect: Dialect) -> ColumnElement[bool]:
    in_room = (_c.room == bindparam("room")) & (_c.kind == TURN)
    return and_(in_room, json_text(dialect, _c.origin, "scope") == bindparam("scope"))


_newest_first = select(tasks).order_by(_c.id.desc()).limit(bindparam("most"))
_own = _c.conversation.startswith("task:")
_last_of_each = select(func.max(_c.id)).where(_own).group_by(_c.conversation).correlate(None)
_LATEST = Sql(lambda d: _newest_first.where(_c.id.in_(_last_of_each.where(_in_scope(d)))))
_TURNS = Sql(lambda d: _newest_first.where(_in_scope(d), _c.conversation == bindparam("name")))
_POSTS = Sql(
    select(func.count()).where(
        messages.c.request == bindparam("request"), messages.c.task == bindparam("task")
    )
)


def latest(tx: Tx, room: str, scope: str, most: int) -> list[Task]:
    """The last task of each conversation that the chat does not see, newest first."""
    return list(map(from_row, tx.all(_LATEST, room=room, scope=scope, most=most)))


def turns(tx: Tx, room: str, scope: str, conversation: str, most: int) -> list[Task]:
    rows = tx.all(_TURNS, room=room, scope=scope, name=conversation, most=most)
    return list(map(from_row, reversed(rows)))


def posts_by(tx: Tx, request: str, task: int) -> int:
    return int(tx.value(_POSTS, request=request, task=task))
