"""What a pool on a cluster keeps: its places in the cluster's queue, and how much it manages."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "stewardships",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("partitions", sa.JSON(), nullable=False),
        sa.Column("since_ms", sa.BigInteger(), nullable=False),
    )
    required = ("demand_id", "secret", "name", "project", "team", "user", "unix_user", "priority")
    op.create_table(
        "tickets",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in required),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("created_ms", sa.BigInteger(), nullable=False),
        sa.Column("is_block", sa.Boolean(), nullable=False),
        sa.Column("guarantee", sa.Text()),
        sa.Column("engine_id", sa.Text()),
        sa.Column("closed_ms", sa.BigInteger()),
    )
    op.create_index("tickets_by_engine_id", "tickets", ["engine_id"])
    op.create_index("tickets_by_close", "tickets", ["closed_ms"])
    op.add_column("nodes", sa.Column("is_managed", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("workloads", sa.Column("gpu_type", sa.Text()))
    op.add_column("runs", sa.Column("holder_id", sa.Text()))
    op.add_column("runs", sa.Column("is_vacated", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("reservations", sa.Column("holder_id", sa.Text()))
