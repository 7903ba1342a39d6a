"""Inference keys, for a terminal."""

from collections.abc import Sequence

from rich.console import RenderableType

from gpupool.domain.views.pool import KeyInfo
from gpupool.reports.tables import cell, table

_NUMBERS = ("requests", "tokens in", "tokens out")


def key_table(keys: Sequence[KeyInfo]) -> RenderableType:
    return table(("id", "name", "project", "endpoint", *_NUMBERS, "note"), map(_row, keys), _NUMBERS)


def _row(key: KeyInfo) -> tuple[object, ...]:
    counts = key.usage.requests, key.usage.input_tokens, key.usage.output_tokens
    limits = {"requests": key.requests_per_minute, "tokens": key.tokens_per_minute}
    notes = [f"revoked {cell(key.revoked_at)}"] if key.revoked_at else []
    notes += ["low priority"] if key.priority == "low" else []
    notes += [f"{limit:,} {what} a minute" for what, limit in limits.items() if limit]
    notes.append(f"made by {key.user} on {key.created_at.date()}")
    return (
        key.id,
        key.name,
        key.project,
        key.endpoint or "(all)",
        *(f"{n:,}" for n in counts),
        "; ".join(notes),
    )
