"""A tool's result says in `status` that it failed or was cut off. Only its text said so before."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_BATCH = 200
_STATUS_BY_PREFIX = {"Error:": "failed", "Interrupted:": "cut_off"}


def upgrade() -> None:
    journal = sa.table("journal", sa.column("id"), sa.column("kind"), sa.column("body", sa.Text))
    (row, kind, body), connection = journal.c, op.get_bind()
    for prefix, status in _STATUS_BY_PREFIX.items():
        likely = sa.select(row, body).where(kind == "result", body.like(f'%"{prefix}%'))
        last = 0
        while rows := connection.execute(
            likely.where(row > last).order_by(row).limit(_BATCH)
        ).all():
            for last, old in rows:
                if (result := json.loads(old))["text"].startswith(prefix):
                    new = json.dumps(result | {"status": status})
                    connection.execute(journal.update().where(row == last).values(body=new))
