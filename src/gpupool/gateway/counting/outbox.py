"""Takes tallies from memory to the spool, and from there to the control plane, a batch at a time."""

import asyncio
import logging
import secrets
from contextlib import suppress
from itertools import count, islice

from gpupool.domain.wire.traffic import Tally, TallyBatch
from gpupool.gateway.counting.spool import MAX_BATCH_TALLIES, Spool, SpoolError
from gpupool.gateway.links import messages
from gpupool.gateway.links.peers import Peers

FLUSH_S = 0.5
RETRY_S = 1.0
RESEND_S = 5.0
LAST_BOOKING_S = 0.5
MAX_UNSPOOLED_TALLIES = 10_000

_Slot = tuple[str, str, int]
"""A key's id, an endpoint and a minute."""

log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, spool: Spool, peers: Peers) -> None:
        self._spool = spool
        self._peers = peers
        self._loop = asyncio.get_running_loop()
        self._unspooled: dict[_Slot, Tally] = {}
        self._unbooked: TallyBatch | None = None
        self._booked: TallyBatch | None = None
        """The spool's last batch that was booked. The spool may not know yet."""
        self._has_work = asyncio.Event()
        self._is_settled = asyncio.Event()
        self._is_hurried = False
        self._is_closing = False
        self._is_failing = False
        self._flush_timer: asyncio.TimerHandle | None = None
        self._resend_timer: asyncio.TimerHandle | None = None
        # For batches that go straight from memory while the disk fails.
        self._memory_name = secrets.token_hex(16)
        self._memory_serials = count(1)
        self._task = asyncio.create_task(self._keep_advancing())

    def tally_for(self, key_id: str, project: str, endpoint: str, now_ms: int) -> Tally:
        """The tally to add to, at once, for a request that has just ended."""
        slot = key_id, endpoint, now_ms // 60_000
        if (tally := self._unspooled.get(slot)) is None:
            tally = self._unspooled[slot] = Tally(key_id, project, endpoint, now_ms, now_ms)
            self._is_settled.clear()
            self._flush_in(FLUSH_S)
        elif now_ms > tally.last_ms:
            tally.last_ms = now_ms
        return tally

    def send(self) -> None:
        if self._resend_timer:
            self._resend_timer.cancel()
        if self._unbooked and self._peers:
            self._peers.send(messages.Tallies(self._unbooked))
            self._resend_timer = self._loop.call_later(RESEND_S, self.send)

    def confirm(self, booked: messages.Booked) -> None:
        batch = self._unbooked
        if batch and (batch.spool, batch.serial) == (booked.spool, booked.serial):
            self._unbooked = None
            if batch.spool != self._memory_name:
                self._booked = batch
            self.send()
            # A backlog goes at once. Steady traffic does not, or batches would chase each other.
            if self._is_hurried or len(batch.tallies) == MAX_BATCH_TALLIES:
                self._has_work.set()
            else:
                self._flush_in(FLUSH_S)

    async def close(self) -> None:
        """Spool what is left. A gateway may never be started again, so it tries to get that booked too."""
        self._is_hurried = True
        self._has_work.set()
        if self._peers:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_settled.wait(), LAST_BOOKING_S)
        self._is_closing = True
        self._has_work.set()
        await self._task
        await asyncio.to_thread(self._spool.close)
        if self._unspooled:
            lost = sum(each.requests for each in self._unspooled.values())
            log.error("The usage of %d requests could not be spooled, and is lost.", lost)

    def _flush_in(self, delay_s: float) -> None:
        if self._flush_timer is None:
            self._flush_timer = self._loop.call_later(delay_s, self._has_work.set)

    async def _keep_advancing(self) -> None:
        while True:
            is_last = self._is_closing
            await self._advance()
            if is_last:
                return
            await self._has_work.wait()

    async def _advance(self) -> None:
        self._has_work.clear()
        if self._flush_timer:
            self._flush_timer.cancel()
            self._flush_timer = None
        new, self._unspooled = self._unspooled, {}
        try:
            batch = await asyncio.to_thread(self._spool.advance, new.values(), self._booked)
        except SpoolError as error:
            if not self._is_failing:
                log.error("Usage cannot be spooled, and stays in memory until it is booked: %s", error)
            self._is_failing = True
            self._keep(new)
            batch = self._batch_from_memory()
            self._flush_in(RETRY_S)
        else:
            self._is_failing = False
        # The spool's batch may have been booked while the thread ran.
        if self._unbooked is None and batch and batch != self._booked:
            self._unbooked = batch
            self.send()
        if batch is None and self._unbooked is None and not self._unspooled:
            self._is_settled.set()

    def _keep(self, older: dict[_Slot, Tally]) -> None:
        """Past the limit a key's minutes are added up: the totals stay true, and only their times blur."""
        tallies = [*older.values(), *self._unspooled.values()]
        is_crowded = len(tallies) > MAX_UNSPOOLED_TALLIES
        self._unspooled = {}
        for tally in tallies:
            slot = tally.key_id, tally.endpoint, 0 if is_crowded else tally.last_ms // 60_000
            if (total := self._unspooled.setdefault(slot, tally)) is not tally:
                _add(total, tally)

    def _batch_from_memory(self) -> TallyBatch | None:
        if self._unbooked or self._is_closing or not self._peers or not self._unspooled:
            return None
        slots = list(islice(self._unspooled, MAX_BATCH_TALLIES))
        return TallyBatch(
            self._memory_name, next(self._memory_serials), tuple(map(self._unspooled.pop, slots))
        )


def _add(total: Tally, more: Tally) -> None:
    total.first_ms = min(total.first_ms, more.first_ms)
    total.last_ms = max(total.last_ms, more.last_ms)
    total.requests += more.requests
    total.errors += more.errors
    total.estimated += more.estimated
    total.input_tokens += more.input_tokens
    total.output_tokens += more.output_tokens
