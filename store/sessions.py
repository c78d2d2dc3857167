"""The conversations of one room and one scope. The scope is part of each query."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, Dialect, bindparam, func, select

from store.sql import Row, Sql, Tx
from store.tables import messages, tasks
from store.tasks import TURN

_c = tasks.c


def _scoped(build: Callable[[ColumnElement[bool]], ClauseElement]) -> Sql:
    def for_dialect(dialect: Dialect) -> ClauseElement:
        scope: Any = (
            func.json_extract(_c.origin, "$.scope")
            if dialect.name == "sqlite"
            else func.json_extract_path_text(func.json(_c.origin), "scope")
        )
        in_room = (_c.room == bindparam("room")) & (_c.kind == TURN)
        return build(in_room & (scope == bindparam("scope")))

    return Sql(for_dialect)


_turns = select(_c.id, _c.agent, _c.conversation, _c.state, _c.input, _c.result)
_newest_first = _turns.order_by(_c.id.desc()).limit(bindparam("most"))
_LATEST = _scoped(
    lambda visible: _newest_first.where(
        _c.id.in_(
            select(func.max(_c.id))
            .where(visible, _c.conversation.startswith("task:"))
            .group_by(_c.conversation)
            .correlate(None)
        )
    )
)
_TURNS = _scoped(
    lambda visible: _newest_first.where(visible, _c.conversation == bindparam("conversation"))
)
_POSTS = Sql(
    select(func.count()).where(
        messages.c.request == bindparam("request"), messages.c.task == bindparam("task")
    )
)


def latest(tx: Tx, room: str, scope: str, most: int) -> list[Row]:
    """The last task of each conversation that the chat does not see, newest first."""
    return tx.all(_LATEST, room=room, scope=scope, most=most)


def turns(tx: Tx, room: str, scope: str, conversation: str, most: int) -> list[Row]:
    return tx.all(_TURNS, room=room, scope=scope, conversation=conversation, most=most)[::-1]


def posts_by(tx: Tx, request: str, task: int) -> int:
    return int(tx.value(_POSTS, request=request, task=task))
