"""Secrets, keys for a whole project and with limits, and what an endpoint's update needs to be undone."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "secrets",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("project", "name", "sealed", "user")),
        sa.Column("set_ms", sa.BigInteger(), nullable=False),
    )
    with op.batch_alter_table("keys") as keys:
        keys.alter_column("endpoint", existing_type=sa.Text(), nullable=True)
        keys.add_column(sa.Column("name", sa.Text()))
        keys.add_column(sa.Column("requests_per_minute", sa.BigInteger()))
        keys.add_column(sa.Column("tokens_per_minute", sa.BigInteger()))
    op.add_column("workloads", sa.Column("rollout", sa.JSON()))
    op.add_column("workloads", sa.Column("wanted_replicas", sa.BigInteger()))
    op.add_column("runs", sa.Column("startup_ms", sa.BigInteger()))
