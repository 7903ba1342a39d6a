"""Arrays, dependencies, and keys of low priority with the replicas that they call for."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    for name in ("awaited", "awaited_ends", "spare_slots"):
        op.add_column("workloads", sa.Column(name, sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("workloads", sa.Column("tasks_made", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("workloads", sa.Column("array_id", sa.Text()))
    op.add_column("keys", sa.Column("priority", sa.Text(), nullable=False, server_default="normal"))
