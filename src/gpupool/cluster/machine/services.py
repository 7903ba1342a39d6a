"""Starts and restarts systemd's units, each once the one before it is ready."""

import socket
import time
import urllib.request
from collections.abc import Callable

from msgspec.structs import replace

from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.system import attempt, last_words, run
from gpupool.cluster.messages import Manifest, Service
from gpupool.domain.errors import PoolError

_READY_WITHIN_S = 300
_CRASHES = 2
_BALANCER_NOTICES_S = 1.5
_NEVER_STARTED = "-"


def bring_up(manifest: Manifest, applied: Applied, say: Callable[[str], None]) -> None:
    services = manifest.services
    units = [service.unit for service in services]
    for unit in [unit for unit in applied.services if unit not in units and manifest.is_whole]:
        stop(applied.services[unit])
        del applied.services[unit]
    new = [one for one in services if one.unit not in applied.services]
    own = [one for one in new if not one.verb.startswith("try-")]
    if disabled := [one.unit for one in own if attempt("systemctl", "is-enabled", one.unit) != "enabled\n"]:
        run("systemctl", "--quiet", "--no-reload", "enable", *disabled)
    applied.services |= {one.unit: replace(one, stamp=_NEVER_STARTED) for one in new}
    applied.save()
    states = attempt("systemctl", "is-active", *units).split() if units else []
    for service, state in zip(services, states, strict=True):
        is_changed = applied.services[service.unit].stamp != service.stamp
        if is_changed or (state != "active" and not service.verb.startswith("try-")):
            say(f"starting {service.unit}")
            # A rollback to the last good stamp must restart it too.
            applied.services[service.unit] = replace(service, stamp=_NEVER_STARTED)
            applied.save()
            _start(service, service.verb if is_changed else "start")
            applied.services[service.unit] = service
            applied.save()


def stop(service: Service) -> None:
    if not service.is_shared:
        # It has nothing left to save. The stop comes first, or it would be restarted.
        attempt("systemctl", "--no-block", "stop", service.unit)
        attempt("systemctl", "kill", "--signal=KILL", service.unit)
        attempt("systemctl", "--quiet", "--no-reload", "disable", "--now", service.unit)
        attempt("systemctl", "reset-failed", service.unit)


def _start(service: Service, verb: str) -> None:
    attempt("systemctl", "reset-failed", service.unit)
    try:
        run("systemctl", verb, service.unit)
    except PoolError:
        raise _failure(service) from None
    ends_s, crashes_before = time.monotonic() + _READY_WITHIN_S, None
    while service.ready and not _answers(service.ready):
        crashes = int(attempt("systemctl", "show", "--value", "-pNRestarts", service.unit) or 0)
        crashes_before = crashes if crashes_before is None else crashes_before
        if crashes - crashes_before >= _CRASHES or time.monotonic() > ends_s:
            raise _failure(service)
        time.sleep(0.2)
    if service.ready.startswith("http") and "gateway" in service.unit:
        time.sleep(_BALANCER_NOTICES_S)


def _answers(ready: str) -> bool:
    try:
        if ready.isdigit():
            socket.create_connection(("127.0.0.1", int(ready)), 5).close()
        else:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ready, timeout=5).close()
    except OSError:
        return False
    return True


def _failure(service: Service) -> PoolError:
    said = attempt("journalctl", "--output=cat", "--lines=12", "--no-pager", "--unit", service.unit)
    own = [
        line
        for line in said.splitlines()
        if not line.startswith((f"{service.unit}.", "Started ", "Stopped "))
    ]
    return PoolError(f"{service.unit} does not start: {last_words(' '.join(own or [said]))}")
