"""Who changed the team, and who decided what."""

from typing import Literal, NamedTuple

from sqlalchemy import Table, bindparam, insert, select

from store.sql import Query, Sql, Tx, bound
from store.tables import metadata, moment, serial, text

Action = Literal[
    "agent.add",
    "agent.edit",
    "agent.remove",
    "agent.start",
    "agent.stop",
    "binding.add",
    "binding.edit",
    "binding.move",
    "binding.remove",
    "person.add",
    "person.edit",
    "person.remove",
    "schedule.add",
    "schedule.edit",
    "schedule.remove",
    "note.add",
    "note.edit",
    "note.remove",
    "workflow.add",
    "workflow.edit",
    "workflow.remove",
    "secret.set",
    "model.connect",
    "bot.connect",
    "repository.connect",
    "template.apply",
    "pairing.approve",
    "pairing.admin",
    "pairing.revoke",
    "token.add",
    "access.revoke",
    "question.approve",
    "question.reject",
    "question.revise",
    "question.answer",
]
_LONGEST = 300

audit = Table(
    "audit",
    metadata,
    serial(),
    moment("at"),
    text("who"),
    text("action"),
    text("subject"),
    text("detail"),
    text("request"),
)


class AuditEntry(NamedTuple):
    id: int
    at: float
    who: str
    action: Action
    subject: str
    detail: str
    request: str


_ADD = Sql(insert(audit).values(bound("at", "who", "action", "subject", "detail", "request")))
_PAGE = Query(
    AuditEntry,
    select(audit)
    .where(audit.c.id < bindparam("before"))
    .order_by(audit.c.id.desc())
    .limit(bindparam("most")),
)


def record(
    tx: Tx, who: str, action: Action, subject: str, detail: str = "", request: str = ""
) -> None:
    """Never give it a secret's value."""
    texts = {"subject": subject[:_LONGEST], "detail": detail[:_LONGEST]}
    tx.run(_ADD, at=tx.now, who=who, action=action, request=request, **texts)


def page(tx: Tx, before: int, most: int) -> list[AuditEntry]:
    return tx.all(_PAGE, before=before, most=most)
