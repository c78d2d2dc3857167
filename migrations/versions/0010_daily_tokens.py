"""The sums of tokens that `daily_tokens` is held against."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    tokens = sa.Column("tokens", sa.BigInteger(), server_default="0", nullable=False)
    op.add_column("spend_slots", tokens)
    # Only today counts against a cap, and the last two days hold it in any time zone.
    op.execute(
        "INSERT INTO spend_slots (slot, agent, cost, tokens) "
        "SELECT slot, agent, 0, sum(input_tokens + output_tokens) FROM calls "
        "WHERE fence IS NULL AND at > (SELECT max(at) FROM calls) - 172800 GROUP BY slot, agent "
        "ON CONFLICT (slot, agent) DO UPDATE SET tokens = excluded.tokens"
    )
