"""An admitted person keeps their name. Those admitted before get the one that they last wrote under."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("admitted_people", sa.Column("name", sa.Text()))
    op.execute(
        """UPDATE admitted_people SET name = (
            SELECT name FROM messages
            WHERE role IN ('person', 'command', 'recalled') AND author = admitted_people.sender
            AND substr(room, 1, length(channel) + 1) = channel || ':'
            ORDER BY id + 0 DESC LIMIT 1
        )"""
    )
