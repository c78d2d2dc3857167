"""A session names its person, API tokens are stored beside sessions, and writers find their chats."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    for name, default in {"kind": "session", "holder": "{}", "label": "", "made_by": ""}.items():
        column = sa.Column(name, sa.Text(), nullable=False, server_default=default)
        op.add_column("console_sessions", column)
    op.add_column(
        "console_sessions", sa.Column("created_at", sa.Double(), nullable=False, server_default="0")
    )
    op.execute("UPDATE console_sessions SET created_at = expires_at - 30 * 86400")
    written = sa.text("role IN ('person', 'command', 'recalled')")
    op.create_index(
        "messages_by_writer",
        "messages",
        ["author", "room"],
        sqlite_where=written,
        postgresql_where=written,
    )
