"""Whose work each task and post is. Those stored before count as one source."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    ready = sa.text("state = 'ready'")
    for table in ("tasks", "outbox"):
        op.add_column(table, sa.Column("source", sa.Text(), server_default="", nullable=False))
        op.create_index(
            f"{table}_by_source",
            table,
            ["state", "source", "due"],
            sqlite_where=ready,
            postgresql_where=ready,
        )
    # Events used to take turns in a few shared lanes. Each of those tasks now has its own.
    op.execute(
        "UPDATE tasks SET lane = agent || '|' || conversation, "
        "state = CASE state WHEN 'queued' THEN 'ready' ELSE state END "
        "WHERE state IN ('queued', 'ready', 'running', 'waiting') "
        "AND substr(lane, 1, 8) = '/shared|'"
    )
