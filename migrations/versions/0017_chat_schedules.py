"""The reminders and tasks that people schedule in chats."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    texts = ("chat", "owner", "origin", "agent", "text", "cron", "zone", "request")
    flags = ("run", "steady", "skipping")
    op.create_table(
        "chat_schedules",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.Integer(), server_default="0", nullable=False) for name in flags),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("due", "set_at")),
        sqlite_autoincrement=True,
    )
    op.create_index("chat_schedules_by_due", "chat_schedules", ["steady", "due"])
    op.create_index("chat_schedules_by_chat", "chat_schedules", ["chat"])
    op.create_index("chat_schedules_by_owner", "chat_schedules", ["owner"])
    op.create_index("chat_schedules_by_time_set", "chat_schedules", ["set_at"])
