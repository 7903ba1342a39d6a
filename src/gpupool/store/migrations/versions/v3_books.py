"""What reports keep: sums of finished stretches, the terms of closed months, and what the GPUs did."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.drop_index("spans_by_end", "spans")
    op.create_index("spans_by_end", "spans", ["end_ms", "start_ms"])
    op.create_table(
        "pages",
        sa.Column("start_ms", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("end_ms", sa.BigInteger(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.Column("sheet", sa.LargeBinary()),
    )
    op.create_index("pages_by_end", "pages", ["end_ms"])
    op.create_table(
        "closed_months",
        sa.Column("start_ms", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("end_ms", sa.BigInteger(), nullable=False),
        sa.Column("month", sa.Text(), nullable=False),
        sa.Column("terms", sa.JSON(), nullable=False),
    )
    amounts = ("end_ms", "measured_ms", "busy_ms", "metered_ms", "energy_mj")
    op.create_table(
        "activity",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("start_ms", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in amounts),
    )
    op.create_index("activity_by_end", "activity", ["end_ms", "start_ms"])
