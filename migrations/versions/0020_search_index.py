"""The search index, filled with the messages that there are."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from store import search_index
from store.sql import LAST_ID, Tx
from store.steady_clock import SteadyClock

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "search_terms",
        sa.Column("block", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("term", sa.Text(), primary_key=True),
        sa.Column("bits", sa.LargeBinary(), nullable=False),
        sqlite_with_rowid=False,
    )
    # With the gateway's own code, because a search must cut words just as the index did.
    connection: Any = op.get_bind()
    tx = Tx(connection.connection.cursor(), connection.dialect, SteadyClock())
    search_index.fill(tx, LAST_ID)
