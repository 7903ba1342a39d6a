"""What a job was to run after, and whose copy of an upload it shares."""

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"


def upgrade() -> None:
    op.add_column("workloads", sa.Column("prerequisites", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("workloads", sa.Column("shares_files_of", sa.Text()))
