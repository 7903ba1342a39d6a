"""Readings that wait to be settled, how far each node's have come, and what efficiency is made of."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "samples",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("start_ms", sa.BigInteger(), nullable=False),
        sa.Column("end_ms", sa.BigInteger(), nullable=False),
        sa.Column("gpus", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "node_clocks",
        sa.Column("node", sa.Text(), primary_key=True),
        sa.Column("offset_ms", sa.BigInteger(), nullable=False),
        sa.Column("until_ms", sa.BigInteger(), nullable=False),
    )
    for name in ("span_ms", "utilization_known_ms", "utilized_ms", "sm_known_ms", "sm_active_ms"):
        op.add_column("activity", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("activity", sa.Column("peak_memory_bytes", sa.BigInteger()))
    op.add_column("activity", sa.Column("is_daily", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("activity_by_grain", "activity", ["is_daily", "start_ms"])
