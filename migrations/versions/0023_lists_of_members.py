"""A member's runs and failed requests are found by room, without reading everyone else's."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    failed = sa.text("state = 'failed'")
    op.create_index("runs_by_room", "runs", ["kind", "room", "id"])
    op.create_index(
        "tasks_failed_by_room",
        "tasks",
        ["state", "room", "id"],
        sqlite_where=failed,
        postgresql_where=failed,
    )
