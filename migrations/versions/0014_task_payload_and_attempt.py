"""A task's `data` becomes its `payload`, and the state of its attempt moves to a column of its own."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_BATCH = 500
_OF_THE_ATTEMPT = (
    *("held_until", "joined", "joined_to", "failures", "billed_failures", "tried", "afresh"),
    *("outage", "parked", "probed_at", "probes", "retried_as", "told_up_to"),
)


def upgrade() -> None:
    op.alter_column("tasks", "data", new_column_name="payload")
    op.add_column("tasks", sa.Column("attempt", sa.Text(), server_default="{}", nullable=False))
    table = sa.table("tasks", sa.column("id"), sa.column("payload", sa.Text), sa.column("attempt"))
    row, payload, _ = table.c
    has_any = sa.or_(*(payload.like(f'%"{key}"%') for key in _OF_THE_ATTEMPT))
    suspects = sa.select(row, payload).where(has_any).order_by(row).limit(_BATCH)
    connection, last = op.get_bind(), 0
    while rows := connection.execute(suspects.where(row > last)).all():
        for last, text in rows:
            asked = json.loads(text)
            attempt = {key: asked.pop(key) for key in _OF_THE_ATTEMPT if key in asked}
            split = {"payload": json.dumps(asked), "attempt": json.dumps(attempt)}
            connection.execute(table.update().where(row == last).values(split))
