"""Sends a test alert, and waits to hear how it went."""

from concurrent.futures import ThreadPoolExecutor

from gpupool.control.alerts import posting
from gpupool.control.alerts.destination import Destination
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, NotFound, PoolError, did_you_mean
from gpupool.domain.event import Event
from gpupool.domain.views.alerts import AlertDelivery


def send_test(pool: Pool, user: str, channel: str | None) -> list[AlertDelivery]:
    with pool.reading():
        names = list(pool.spec.alerts)
        event = Event(pool.now_ms, "test", user, pool.spec.name, f"a test alert, sent by {user}")
    if not names:
        raise Conflict(
            "the pool's policy has no channels. Add one, like `alerts: {slack: {secret: SLACK_WEBHOOK}}`"
        )
    if channel is not None and channel not in names:
        raise NotFound(f"there is no channel '{channel[:80]}' under `alerts`.{did_you_mean(channel, names)}")
    with ThreadPoolExecutor(len(names)) as threads:
        return list(threads.map(lambda name: _deliver(pool, name, event), [channel] if channel else names))


def _deliver(pool: Pool, channel: str, event: Event) -> AlertDelivery:
    try:
        with pool.reading():
            if channel not in pool.spec.alerts:
                raise NotFound("it has left the policy")
            destination = Destination.of(pool, channel)
        posting.post(destination.url, destination.message([event]))
    except PoolError as error:
        return AlertDelivery(channel, False, error.message)
    return AlertDelivery(channel, True, None)
