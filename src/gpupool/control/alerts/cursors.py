"""Which events are alerts, and how far each channel has got through them."""

from collections.abc import Iterable

from gpupool.control.pool import Pool

ALERT_KINDS = frozenset(
    {
        "fault",
        "hold",
        "unknown",
        "needs-person",
        "recovered",
        "guarantee-short",
        "guarantee-whole",
        "commitment",
    }
)


def cursor_of(pool: Pool, channel: str) -> int | None:
    """The id of the last event that it no longer needs."""
    return pool.marks.get(f"alerts/{channel}")


def advance(pool: Pool, channel: str, event_id: int) -> None:
    pool.save_mark(f"alerts/{channel}", max(event_id, cursor_of(pool, channel) or 0))


def skip_history(pool: Pool, channels: Iterable[str]) -> None:
    for channel in channels:
        advance(pool, channel, max((event.id for event in pool.store.events(None, 1)), default=0))
