"""Small named values: who is admitted, which bot is in which group, a chat's choices."""

from sqlalchemy import bindparam, delete, select

from store.sql import Sql, Tx, upsert
from store.tables import facts

OPENAI_CHATS = "openai chats"  # a scope: by the key of a history, the chat that has said it

_c = facts.c
_in_scope, _named = _c.scope == bindparam("scope"), _c.name == bindparam("name")
_GET = Sql(select(_c.value).where(_in_scope, _named))
_ALL = Sql(select(_c.name, _c.value).where(_in_scope).order_by(_c.name))
_PUT = upsert(facts, "scope", "name", "value", "at", replace=("value", "at"))
_MARK = upsert(facts, "scope", "name", "value", "at")
_CLEAR = Sql(delete(facts).where(_in_scope))
_DROP = Sql(delete(facts).where(_in_scope, _named))


def get(tx: Tx, scope: str, name: str) -> str | None:
    value: str | None = tx.value(_GET, scope=scope, name=name)
    return value


def in_scope(tx: Tx, scope: str) -> dict[str, str]:
    return dict(tx.all(_ALL, scope=scope))


def put(tx: Tx, scope: str, name: str, value: str) -> None:
    tx.run(_PUT, scope=scope, name=name, value=value, at=tx.now)


def mark(tx: Tx, scope: str, name: str) -> bool:
    """True only the first time, even among transitions that run at once."""
    return bool(tx.run(_MARK, scope=scope, name=name, value="", at=tx.now))


def clear(tx: Tx, scope: str) -> None:
    tx.run(_CLEAR, scope=scope)


def drop(tx: Tx, scope: str, name: str) -> bool:
    return bool(tx.run(_DROP, scope=scope, name=name))
