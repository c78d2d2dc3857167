"""When each fact was written, for retention."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("facts", sa.Column("at", sa.Double(), server_default="0", nullable=False))
