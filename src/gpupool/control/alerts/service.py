"""Keeps a courier for each channel of the policy, and wakes them when there is something to send."""

import time
from collections.abc import Callable, Sequence

from gpupool.control.alerts import cursors
from gpupool.control.alerts.courier import Courier
from gpupool.control.alerts.reminders import Reminders
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.domain.event import Event

_LOOK_EVERY_S = 5.0
_LAST_MESSAGE_S = 1.0


class Alerts:
    def __init__(self, pool: Pool, hire: Callable[[Pool, str], Courier] = Courier) -> None:
        self._pool = pool
        self._hire = hire
        self._reminders = Reminders()
        self._couriers: dict[str, Courier] = {}
        """Replaced, never changed, since other threads read it."""
        self._chore = Chore("alerts", self.look, _LOOK_EVERY_S)
        pool.on_events = self._notice

    def start(self) -> None:
        self._chore.start()

    def close(self) -> None:
        self._chore.close()
        for courier in self._couriers.values():
            courier.close()
        ends_s = time.monotonic() + _LAST_MESSAGE_S
        for courier in self._couriers.values():
            courier.join(max(0, ends_s - time.monotonic()))

    def warnings(self) -> list[str]:
        return [*self._chore.problems, *filter(None, (one.problem for one in self._couriers.values()))]

    def _notice(self, events: Sequence[Event]) -> None:
        kinds = {event.kind for event in events}
        if kinds & {"policy", "guarantee"}:
            self._chore.ask()
        if kinds & {"policy", "secret", *cursors.ALERT_KINDS}:
            for courier in self._couriers.values():
                courier.wake()

    def look(self) -> list[str]:
        pool = self._pool
        with pool.changing():
            cursors.skip_history(
                pool, [one for one in pool.spec.alerts if cursors.cursor_of(pool, one) is None]
            )
        # Under the lock, so that no event falls between a courier's first look and its being woken.
        with pool.reading():
            before = self._couriers
            self._couriers = {name: before.get(name) or self._hire(pool, name) for name in pool.spec.alerts}
            for name in self._couriers.keys() - before.keys():
                self._couriers[name].start()
        for name in before.keys() - self._couriers.keys():
            before[name].close()
        with pool.changing():
            self._reminders.announce(pool)
        return []
