"""Which GPU indices each Slurm job had. Slurm's accounting does not keep them."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from gpupool.domain.wire.agent_messages import JobStart
from gpupool.engines.slurm.carried.database import Database

KEPT_S = 60 * 24 * 3600
CLOCK_SLACK_MS = 10_000
_FOREVER_MS = 2**62

_SCHEMA = """
CREATE TABLE IF NOT EXISTS seats (
    job_id TEXT, node TEXT, at_ms INTEGER, gpus TEXT NOT NULL, noted_s INTEGER NOT NULL,
    is_news INTEGER NOT NULL, PRIMARY KEY (job_id, node, at_ms)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS seats_by_age ON seats (noted_s);
CREATE INDEX IF NOT EXISTS news ON seats (at_ms) WHERE is_news;
"""
_NOTE = """
INSERT INTO seats VALUES (?, ?, ?, ?, ?, 1)
ON CONFLICT (job_id, node, at_ms) DO UPDATE SET gpus = excluded.gpus, is_news = 1 WHERE gpus != excluded.gpus
"""
_NEAREST = """
SELECT gpus FROM seats WHERE job_id = ? AND node = ? AND at_ms BETWEEN ? AND ?
ORDER BY abs(at_ms - ?), at_ms DESC LIMIT 1
"""


class Seats:
    """Safe for several threads. Nothing is held in memory."""

    def __init__(self, path: Path, clock_s: Callable[[], float] = time.time) -> None:
        self._database = Database(path, _SCHEMA)
        self._clock_s = clock_s

    def note(self, job_id: str, node: str, at_ms: int, gpus: tuple[int, ...]) -> None:
        """Repeating it writes nothing, and is no news."""
        self.note_all(node, [JobStart(job_id, at_ms, gpus)])

    def note_all(self, node: str, starts: Iterable[JobStart]) -> bool:
        """With one write to the disk. Says whether any was new."""
        now_s = int(self._clock_s())
        rows = [(one.job_id, node, one.at_ms, ",".join(map(str, one.gpus)), now_s) for one in starts]
        with self._database.transaction() as sql:
            if is_news := sql.executemany(_NOTE, rows).rowcount > 0:
                sql.execute("DELETE FROM seats WHERE noted_s < ?", (now_s - KEPT_S,))
        return is_news

    def of(self, job_id: str, node: str, start_ms: int, end_ms: int | None) -> tuple[int, ...] | None:
        """Of the notes from that run's time, the one nearest to its start."""
        latest_ms = _FOREVER_MS if end_ms is None else end_ms + CLOCK_SLACK_MS
        with self._database.transaction() as sql:
            row = sql.execute(
                _NEAREST, (job_id, node, start_ms - CLOCK_SLACK_MS, latest_ms, start_ms)
            ).fetchone()
        return None if row is None else tuple(int(index) for index in row[0].split(",") if index)

    def take_news(self) -> int | None:
        """The earliest time noted since the last call, even if that was before a restart."""
        with self._database.transaction() as sql:
            earliest_ms: int | None = sql.execute("SELECT min(at_ms) FROM seats WHERE is_news").fetchone()[0]
            if earliest_ms is not None:
                sql.execute("UPDATE seats SET is_news = 0 WHERE is_news")
        return earliest_ms

    def close(self) -> None:
        self._database.close()
