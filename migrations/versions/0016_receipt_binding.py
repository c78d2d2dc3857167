"""A receipt names the binding that left the choice to a model."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

# Only recent messages can still have a copy on its way to another bot.
_RECENT = "SELECT id, why FROM receipts WHERE why LIKE :reason ORDER BY id DESC LIMIT 1000"
_SET = "UPDATE receipts SET llm_binding = :number WHERE id = :id"


def upgrade() -> None:
    op.add_column("receipts", sa.Column("llm_binding", sa.Integer()))
    run = op.get_bind().execute
    for row in run(sa.text(_RECENT), {"reason": "binding % chooses among %"}).all():
        run(sa.text(_SET), {"number": int(row.why.split()[1]), "id": row.id})
