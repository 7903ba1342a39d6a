"""Browsers' sessions among the tokens, and the indexes of paged lists."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("kind", sa.Text(), nullable=False, server_default="token"))
    op.add_column("tokens", sa.Column("parent_digest", sa.Text()))
    op.add_column("tokens", sa.Column("issuer", sa.Text()))
    op.add_column("tokens", sa.Column("groups", sa.JSON(), nullable=False, server_default="[]"))
    op.drop_index("workloads_by_end", "workloads")
    op.create_index(
        "workloads_by_end", "workloads", ["ended_ms", "id", "project", "user", "final_state", "name"]
    )
    op.create_index("events_by_subject", "events", ["subject"])
    op.create_index("events_by_kind", "events", ["kind"])
