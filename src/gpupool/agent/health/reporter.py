"""One node's reports: what goes into the next, and when it is due. It has no thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

from gpupool.agent.health import cursor
from gpupool.agent.health.cursor import Cursor
from gpupool.agent.health.kmsg_feed import KernelFeed, Record
from gpupool.agent.health.node_root import KERNEL_LOG, Boot, read_boot
from gpupool.agent.health.shutdown import Shutdown
from gpupool.domain.errors import PoolError
from gpupool.domain.health.report import HealthReceipt, HealthReport
from gpupool.health.examination import MOST_EVIDENCE_LENGTH, Symptom
from gpupool.health.kernel_log import Causes, Message
from gpupool.health.kernel_messages import sign_in
from gpupool.health.pending_events import PendingEvents
from gpupool.health.sightings import Findings, Seen, fitted, sightings_of

Deliver = Callable[[HealthReport], HealthReceipt]
"""As `HealthSink.take`, for one node."""

_RETRY_S = 1.0
_GRAVE_GAP_S, _MILD_GAP_S = 0.25, 1.0
"""Between reports that have events."""
_LONGEST_PAUSE_S = 60.0
_MOST_BLIND, _MOST_GPUS = 20, 256

_log = logging.getLogger(__name__)


class Reporter:
    """One thread may `look` while another is in `send`."""

    def __init__(self, root: Path, cursor_path: Path, has_history: bool = True) -> None:
        """With `has_history`, what the log holds on the very first start is not reported."""
        self.root, self.feed, self.shutdown = root, KernelFeed(root / KERNEL_LOG), Shutdown(root)
        self.boot: Boot | None = None
        self._cursor_path, self._has_history = cursor_path, has_history
        self._boot_id, self._reported = "", -1
        self._is_history = self._is_backlog = False
        self._unreadable: str | None = None
        self._troubles: set[object] = set()
        self._causes, self._pending = Causes(), PendingEvents()
        self._lock = threading.Lock()
        self._heartbeat_s = self._retry_s = 0.0
        self._events_sent_s = -math.inf

    @property
    def due_s(self) -> float:
        if self.boot is None:
            return math.inf
        return max(self._retry_s, min(self._heartbeat_s, self.events_due_s))

    @property
    def events_due_s(self) -> float:
        if not self._pending:
            return math.inf
        return self._events_sent_s + (_GRAVE_GAP_S if self._pending.has_grave else _MILD_GAP_S)

    def hurry(self) -> None:
        with self._lock:
            self._heartbeat_s = 0.0

    def look(self) -> None:
        """Reads the boot id and a batch of the log. Look again while `feed.has_more`."""
        boot = read_boot(self.root)
        with self._lock:
            if boot and boot.id != self._boot_id:
                self._begin_boot(boot.id)
            self.boot = boot
        if boot is None:
            self.feed.has_more = False
            return
        unreadable = None
        try:
            self._take_in(self.feed.read())
        except OSError as error:
            hint = ". It takes root" if isinstance(error, PermissionError) else ""
            unreadable = f"cannot read {self.feed.path}: {error.strerror}{hint}"
        if unreadable != self._unreadable:
            self._unreadable = unreadable
            self.hurry()

    def send(self, deliver: Deliver, findings_of: Callable[[str], Findings]) -> HealthReceipt | None:
        """`findings_of` takes the boot id. If `deliver` raises, so does this, and the events are kept."""
        with self._lock:
            if (boot := self.boot) is None:
                return None
            events, self._heartbeat_s = self._pending.take(), math.inf
        now_s = time.monotonic()
        try:
            receipt = deliver(self._report(boot, events, findings_of(boot.id), now_s))
        except BaseException:
            with self._lock:
                for event in events if boot.id == self._boot_id else ():
                    self._pending.add(event)
                self._heartbeat_s, self._retry_s = 0.0, time.monotonic() + _RETRY_S
            raise
        with self._lock:
            self._heartbeat_s = min(self._heartbeat_s, now_s + min(receipt.next_s, _LONGEST_PAUSE_S))
        if events:
            self._events_sent_s = now_s
            cursor.save(self._cursor_path, Cursor(boot.id, max(event.sequence for event in events)))
        return receipt

    def _report(self, boot: Boot, events: list[Seen], findings: Findings, now_s: float) -> HealthReport:
        blind = (self._unreadable, *findings.blind) if self._unreadable else findings.blind
        troubles: set[object] = {*blind, *(one.symptom[:2] for one in findings.conditions)}
        return HealthReport(
            boot_id=boot.id,
            uptime_ms=round(1000 * boot.uptime_s),
            hardware=findings.hardware[:_MOST_GPUS],
            events=sightings_of(events, now_s) if events else (),
            conditions=sightings_of(findings.conditions, now_s) if findings.conditions else (),
            blind=tuple(map(fitted, blind[:_MOST_BLIND])),
            is_shutting_down=self._is_shutting_down(troubles),
        )

    def _is_shutting_down(self, troubles: set[object]) -> bool:
        """What is found on the way down must come with that news. And a shutdown can be called off."""
        has_news, self._troubles = not troubles <= self._troubles, troubles
        return (has_news or self.shutdown.has_begun) and self.shutdown.check(afresh=has_news)

    def _begin_boot(self, boot_id: str) -> None:
        saved = cursor.load(self._cursor_path)
        self._is_history = saved is None and self._has_history and not self._boot_id
        self._reported = saved.sequence if saved and saved.boot_id == boot_id else -1
        self._boot_id, self._is_backlog, self._heartbeat_s = boot_id, True, 0.0
        self._causes, self._pending = Causes(), PendingEvents()
        self.feed.begin_boot()

    def _take_in(self, records: list[Record]) -> None:
        if self._is_history:
            self._reported = records[-1].sequence if records else self._reported
            if not self.feed.has_more:
                cursor.save(self._cursor_path, Cursor(self._boot_id, self._reported))
                self._is_history = False
        events = [event for record in records if (event := self._event_in(record))]
        # Devices are taken from their drivers on the way down, and say so in the words of a fault.
        if events and not self.shutdown.check():
            with self._lock:
                for event in events:
                    self._pending.add(event)
        self._is_backlog &= self.feed.has_more

    def _event_in(self, record: Record) -> Seen | None:
        if (sign := sign_in(record.text)) is None:
            return None
        sign = self._causes.of(sign, Message(record.text, record.at_s))
        if record.sequence <= self._reported:
            return None
        since_s = time.monotonic() - (self.feed.age_s(record) if self._is_backlog else 0)
        return Seen(Symptom(*sign, [record.text[:MOST_EVIDENCE_LENGTH]]), since_s, record.sequence)


class Trouble:
    """Says once why reports cannot be delivered."""

    def __init__(self) -> None:
        self._said = ""

    def note(self, error: Exception | None) -> None:
        if error and str(error) != self._said:
            _log.warning(
                "health reports wait: %s", error, exc_info=not isinstance(error, PoolError | OSError)
            )
        self._said = str(error or "")
