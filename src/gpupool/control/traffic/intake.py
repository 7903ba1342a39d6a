"""Checks a gateway's tallies, and stores each once. It never takes the pool's lock."""

import logging

from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput
from gpupool.domain.names import check_name
from gpupool.domain.units import DAY_MS
from gpupool.domain.wire.traffic import Tally, TallyBatch
from gpupool.ledger.measures.tallies import Channel, Counts
from gpupool.store.tallies import Counted

_LONGEST_SPOOL = 200
_MOST_REQUESTS = 10**9
_MOST_TOKENS_A_REQUEST = 10**8
"""A replica says what it likes, and one absurd count would overflow every sum that it is in."""

_log = logging.getLogger(__name__)


class Intake:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._last_fault: tuple[int, str] | None = None

    @property
    def warnings(self) -> list[str]:
        """For a day after it happened."""
        if self._last_fault is None or self._pool.clock() - self._last_fault[0] >= DAY_MS:
            return []
        return [f"usage leaves out some requests, such as those of key {self._last_fault[1]}"]

    def take(self, batch: TallyBatch) -> None:
        """A tally that cannot be true is left out. Refusing its batch would hold up all that follow."""
        if not (
            0 < len(batch.spool) <= _LONGEST_SPOOL and batch.spool.isascii() and 0 <= batch.serial < 2**63
        ):
            raise InvalidInput("a batch of tallies needs a spool's name and a serial from 0 up")
        counted, faults, now_ms = [], [], self._pool.clock()
        for tally in batch.tallies:
            try:
                counted.append(self._checked(tally, now_ms))
            except ValueError as error:
                faults.append(f"{tally.key_id[:40]!r} to endpoint {tally.endpoint[:70]!r}: {error}")
        if self._pool.store.tallies.add(batch.spool, batch.serial, counted) and faults:
            self._last_fault = now_ms, faults[0]
            _log.warning("%d of a gateway's tallies were left out, such as %s", len(faults), faults[0])

    def _checked(self, tally: Tally, now_ms: int) -> Counted:
        key = self._pool.keys.get(tally.key_id)
        if key is None or key.project != tally.project or key.endpoint not in (None, tally.endpoint):
            raise ValueError("this pool has no such key for that endpoint")
        counts = Counts(
            tally.requests, tally.errors, tally.estimated, tally.input_tokens, tally.output_tokens
        )
        most_tokens = max(counts.requests, 1) * _MOST_TOKENS_A_REQUEST
        if not counts.is_sound or counts.requests > _MOST_REQUESTS or max(counts) > most_tokens:
            raise ValueError("their counts are out of range")
        # Whatever the gateway's clock says, they ended between the key's making and now.
        first_ms, last_ms = (max(key.created_ms, min(one, now_ms)) for one in (tally.first_ms, tally.last_ms))
        channel = Channel(key.id, key.project, check_name(tally.endpoint))
        return Counted(channel, first_ms, max(first_ms, last_ms), counts)
