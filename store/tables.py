"""The core tables. Times are seconds since the epoch; structured values are JSON text."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text, column

metadata = MetaData()


def serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def text(name: str, *, key: bool = False) -> Column[str]:
    return Column(name, Text, nullable=False, primary_key=key)


def count(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default="0")


def moment(name: str) -> Column[float]:
    return Column(name, Double, nullable=False)


def partial_index(name: str, *columns: Any, where: Any) -> None:
    """Migrations make it partial on PostgreSQL too; saying so here would import that dialect."""
    Index(name, *columns, sqlite_where=where)


def _lane_columns(table: str) -> list[Any]:
    """What `store.lanes` needs of a table."""
    return [
        serial(),
        text("room"),
        text("lane"),
        Column("source", Text, nullable=False, server_default=""),  # workers are shared by it
        text("state"),
        moment("due"),  # on the steady clock
        count("fence"),
        count("attempts"),
        count("crashes"),
        Column("owner", Text),
        Column("lease_until", Double),
        Column("error", Text),
        moment("created_at"),
        Index(f"{table}_by_lane", "lane", "state", "id"),
        Index(f"{table}_by_due", "state", "due"),
        Index(
            f"{table}_by_source", "state", "source", "due", sqlite_where=column("state") == "ready"
        ),
    ]


receipts = Table(
    "receipts",
    metadata,
    serial(),
    text("account"),  # channel:account
    text("chat"),
    text("platform_id"),
    text("room"),
    Column("message", BigInteger),
    Column("request", Text),
    text("sender"),
    text("agents"),  # comma-separated; empty when nobody was woken
    text("tier"),
    text("why"),
    Column("llm_binding", Integer),  # the number of the binding that left the choice to a model
    moment("at"),
    Index("receipts_once", "account", "chat", "platform_id", unique=True),
    Index("receipts_by_room", "room", "id"),
    Index("receipts_by_message", "message"),
)

messages = Table(
    "messages",
    metadata,
    serial(),
    text("room"),
    Column("key", Text),  # equal for our bots' copies of one inbound message
    text("role"),
    text("author"),  # a sender's or an agent's id
    text("name"),
    text("text"),
    Column("request", Text),
    Column("task", BigInteger),
    Column("history", Text),  # the journal that already holds this text
    Column("extras", Text),  # buttons, files and slot of a post
    moment("at"),
    Index("messages_by_room", "room", "id"),
    Index("messages_once", "room", "key", unique=True),
    Index("messages_by_request", "request"),
    sqlite_autoincrement=True,
)

tasks = Table(
    "tasks",
    metadata,
    *_lane_columns("tasks"),
    text("kind"),
    text("agent"),
    text("conversation"),
    text("request"),
    text("allowance"),
    Column("parent", BigInteger),
    text("input"),
    text("origin"),
    text("payload"),
    Column("attempt", Text, nullable=False, server_default="{}"),
    Column("message", BigInteger),  # the message that asked for it
    Column("reply", BigInteger),  # the message that holds its result
    Column("result", Text),
    Column("waits_for", Text),
    count("turn"),
    count("mid_turn"),
    count("collected"),
    Column("started_at", Double),
    Column("ended_at", Double),
    Index("tasks_by_parent", "parent", "id"),
    Index("tasks_by_request", "request"),
    Index("tasks_by_room", "room", "state"),
    sqlite_autoincrement=True,
)

allowances = Table(
    "allowances",
    metadata,
    text("id", key=True),
    count("turns"),
    count("exhausted"),
)

journal = Table(
    "journal",
    metadata,
    serial(),
    text("history"),  # one agent's side of one conversation
    Column("task", BigInteger, nullable=False),
    count("turn"),
    text("kind"),
    text("body"),
    moment("at"),
    Index("journal_by_history", "history", "id"),
    Index("journal_by_task", "task"),
    sqlite_autoincrement=True,
)

outbox = Table(
    "outbox",
    metadata,
    *_lane_columns("outbox"),
    text("key"),
    Column("message", BigInteger, nullable=False),
    Column("request", Text),
    text("post"),
    count("parts_sent"),
    sqlite_autoincrement=True,
)

sent = Table(
    "sent",
    metadata,
    text("room", key=True),
    text("platform_id", key=True),
    text("account", key=True),
    Column("message", BigInteger, nullable=False),
)
