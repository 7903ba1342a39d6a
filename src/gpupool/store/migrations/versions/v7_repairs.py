"""Each node's health and repair, and the remedies that hardware was given."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column("nodes", sa.Column("is_spare", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("nodes", sa.Column("stage", sa.Text()))
    op.add_column("nodes", sa.Column("cause", sa.Text()))
    op.create_table(
        "node_records",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("record", sa.JSON(), nullable=False),
    )
    op.create_table(
        "treatments",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("repair_id", "node", "rule", "remedy")),
        sa.Column("hardware", sa.JSON(), nullable=False),
        sa.Column("at_ms", sa.BigInteger(), nullable=False),
    )
