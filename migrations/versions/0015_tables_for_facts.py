"""Admission, presence, slots, schedules and agents' values leave `facts`; the rest becomes `kv`."""

import json
import re
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_BATCH = 200
# The key's columns, and the others.
_TABLES = {
    "admitted_people": ("channel sender", "role"),
    "admitted_groups": ("channel chat", ""),
    "pairings": ("channel sender", "code account chat name asked_at told_at"),
    "bots": ("channel account", "platform_id label"),
    "memberships": ("chat_key account", "left_at"),
    "slots": ("room name", "account platform_id at"),
    "previews": ("task", "slot"),
    "schedules": ("kind name", "cron zone due last_beat task"),
    "agent_values": ("space key", "value"),
    "kv": ("scope name", "value at expires"),
}
_NOT_TEXT: dict[str, Any] = dict.fromkeys(("task", "expires"), sa.BigInteger)
_NOT_TEXT |= dict.fromkeys(("asked_at", "told_at", "left_at", "at", "due", "last_beat"), sa.Double)
_ROOM = re.compile(r"(?!account:|ids:|ci:)[^ |:]+:[^:]*:")


def upgrade() -> None:
    tables = {name: _create(name, *columns) for name, columns in _TABLES.items()}
    facts = sa.text("SELECT scope, name, value, at FROM facts").execution_options(yield_per=_BATCH)
    for batch in op.get_bind().execute(facts).partitions(_BATCH):
        rows = defaultdict(list)
        for table, *values in (_moved(*fact) for fact in batch):
            rows[table].append(dict(zip(tables[table].c.keys(), values, strict=True)))
        for table in rows:
            op.bulk_insert(tables[table], rows[table])
    op.drop_table("facts")


def _create(name: str, key: str, others: str) -> sa.Table:
    columns = (
        sa.Column(each, _NOT_TEXT.get(each, sa.Text), autoincrement=False, nullable=optional)
        for each in f"{key} {others}".split()
        for optional in [each in ("left_at", "task") and each != key]
    )
    return op.create_table(name, *columns, sa.PrimaryKeyConstraint(*key.split()))


def _moved(scope: str, name: str, value: str, at: float) -> tuple[Any, ...]:
    """The table, and then the row's values."""
    match re.split("[:|]", scope, maxsplit=1):
        case ["admitted people"]:
            return "admitted_people", *name.split(":", 1), value
        case ["admitted groups"]:
            return "admitted_groups", *name.split(":", 1)
        case ["pairing"]:
            return "pairings", *map(json.loads(value).get, " ".join(_TABLES["pairings"]).split())
        case ["bots", channel] if ":" not in channel:
            return "bots", channel, name, *map(json.loads(value).get, ("id", "label"))
        case ["bots in", chat]:
            return "memberships", chat, name, None if value == "in" else float(value)
        case ["slots", room]:
            return "slots", room, name, *json.loads(value), at
        case ["previews"]:
            return "previews", int(name), value
        case ["schedules"]:
            return "schedules", "cron", name, *json.loads(value), 0.0, None
        case ["heartbeats"]:
            return "schedules", "heartbeat", name, "", "", 0.0, *json.loads(value)
        case ["values", space]:
            return "agent_values", space, name, value
    expires = scope in ("budget", "openai chats") or scope.startswith("ci:")
    return "kv", *_in_kv(scope, name, value), at, int(expires)


def _in_kv(scope: str, name: str, value: str) -> tuple[str, str, str]:
    """A scope that held several kinds of value becomes a namespace for each."""
    if scope == "budget":
        kind, _, name = name.partition("|")
        if kind != "stopped" and not re.search(r"\|(money|tokens)(\|[^|]+)?$", name):
            name = re.sub(r"(?=\|[^|]+$)" if kind == "warned" else "$", "|money", name)
        return f"budget {kind}", name, value or "0"
    if scope.startswith("board file:") and not name.isdigit():
        return f"board file {name}", scope.partition(":")[2], value
    if _ROOM.match(scope):
        if name.startswith("agent:"):
            return f"chosen agent:{scope}", name.partition(":")[2], value
        if name == "awaited answer":
            conversation, *questions = json.loads(value)
            value = json.dumps([conversation, questions])
        return name, scope, value
    if scope == "returned providers":
        return scope, name, "0"
    return scope.replace("told of an outage|", "told of an outage:"), name, value
