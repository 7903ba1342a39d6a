"""Requests and tokens by key, and how far each gateway's spool of them has come."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

_COUNTS = ("requests", "errors", "estimated", "input_tokens", "output_tokens")


def upgrade() -> None:
    op.create_table(
        "tally_spools",
        sa.Column("spool", sa.Text(), primary_key=True),
        sa.Column("serial", sa.BigInteger(), nullable=False),
    )
    op.create_table("tally_minutes", *_timed_channel(), *_numbers("at_ms", *_COUNTS), sqlite_with_rowid=False)
    op.create_table(
        "tally_days",
        *_timed_channel(),
        *_numbers(*_COUNTS),
        sa.Column("quarters", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "key_totals", sa.Column("key_id", sa.Text(), primary_key=True), *_numbers("last_ms", *_COUNTS)
    )


def _timed_channel() -> list[sa.Column[int] | sa.Column[str]]:
    return [
        sa.Column("start_ms", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("key_id", "project", "endpoint")),
    ]


def _numbers(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger(), nullable=False) for name in names]
