"""The pull requests that agents have opened."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    texts = ("repo", "branch", "project", "state", "details")
    op.create_table(
        "pull_requests",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("due", "saved_at")),
        sqlite_autoincrement=True,
    )
    op.create_index("pull_requests_by_due", "pull_requests", ["state", "due"])
    op.create_index("pull_requests_by_branch", "pull_requests", ["repo", "branch"])
    op.create_index("pull_requests_by_project", "pull_requests", ["project"])
