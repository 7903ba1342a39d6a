"""The control plane's process, from ready to gone."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NoReturn

import uvicorn

from gpupool.api.app import create_app
from gpupool.api.brake import Brake
from gpupool.api.connection import BoundedConnection
from gpupool.console.app import create_console
from gpupool.console.front import Front, own_names
from gpupool.console.services import Console
from gpupool.control.access import credentials, secrets
from gpupool.control.remote.service import Remote
from gpupool.control.views.pool_views import Whereabouts, pool_status
from gpupool.domain.errors import PoolError, Unauthenticated, Unavailable
from gpupool.domain.role import Caller, Role
from gpupool.domain.views.pool import PoolStatus
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.domain.wire.frames import MAX_FRAME_BYTES
from gpupool.gateway.process import RunningGateway
from gpupool.home import Home, write_private
from gpupool.server.settings import UpRequest
from gpupool.server.startup import Parts, start
from gpupool.server.tls_port import ServerWithTls

_STOP_POLL_S = 0.1
_HOLDERS_LEAVE_S = 30.0
_LONGEST_YIELD_S = 0.1
_SWITCH_INTERVAL_S = 0.0002
_LAST_LOOK_S = 0.7
"""Longer than a client's slowest poll, so that whoever follows a job sees it end."""


def serve(
    home: Home,
    request: UpRequest,
    on_ready: Callable[[PoolStatus, list[str]], None],
    on_standby: Callable[[], None],
) -> PoolStatus:
    """Runs until it is shut down or signalled, and returns how it left the pool."""
    with ExitStack() as stack:
        parts = start(home, request, stack, on_standby)
        process = _Process(parts, home)
        stack.callback(process.console.close)
        stack.callback(process.remote.close)
        process.remote.start()
        _leave_admin_token(home, parts)
        write_private(home.address, f"{process.url}\n".encode())
        stack.callback(home.address.unlink, missing_ok=True)
        how = "a standby took over" if parts.tenure.has_stood_by else "the control plane started"
        process.announce(how, parts.owner)
        process.run(lambda: on_ready(process.status(), parts.warnings))
        return process.status()


def stop_abandoned_work(home: Home) -> None:
    """For a pool whose control plane is down."""

    def refuse() -> NoReturn:
        raise Unavailable("another control plane has taken over meanwhile. Try again")

    with ExitStack() as stack:
        parts = start(home, UpRequest(), stack, refuse, stop_work=True)
        _stop_work(parts, parts.owner)


class _Process:
    def __init__(self, parts: Parts, home: Home) -> None:
        self._parts = parts
        host, port = parts.listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        plane, wake = parts.plane, parts.loop_thread.wake
        self.remote = Remote(plane.pool, plane.engine, plane.telemetry.sink.latest, home.uploads, wake)
        self.console = Console(parts.plane, self, home.plans)
        apps = create_app(parts.plane, self), create_console(self.console)
        config = uvicorn.Config(
            Brake(Front(*apps, parts.plane.pool, {*own_names(), parts.host})),
            http=BoundedConnection,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="wsproto",
            ws_max_size=MAX_FRAME_BYTES,
            # A visitor whose output is held up, as by a pager, answers no ping.
            ws_ping_timeout=None,
            ws_per_message_deflate=False,
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        config.load()
        self._server = ServerWithTls(config, parts.tls_port)

    def run(self, on_ready: Callable[[], None]) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self._server, "should_exit", True))
        # The loop gives up the interpreter at each query, and gets it back from a page or a report this soon.
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # Or each full collection would walk all the modules, with every thread standing still.
        gc.freeze()
        # They still walk every agent's connections, and at the usual 700 the readings bring on many.
        gc.set_threshold(10_000)
        on_ready()
        self._server.run([self._parts.listener])

    def status(self) -> PoolStatus:
        plane, where = self._parts.plane, self.whereabouts()
        with plane.pool.reading():
            return pool_status(plane.pool, plane.engine.info, where, self.warnings())

    def announce(self, message: str, caller: Caller) -> None:
        pool = self._parts.plane.pool
        # A full disk must not keep the control plane from starting or stopping.
        with suppress(PoolError), pool.changing():
            pool.announce("pool", pool.spec.name, message, caller.user)

    def whereabouts(self) -> Whereabouts:
        keeper, groundwork = self._parts.keeper, self._parts.plane.pool.groundwork
        urls = (groundwork.url, groundwork.gateway_url) if groundwork else (self.url, keeper.gateway.url)
        return Whereabouts(os.getpid(), *urls, keeper.pid, keeper.link.further_gateways())

    def warnings(self) -> list[str]:
        failure, plane = self._parts.loop_thread.failure, self._parts.plane
        own = [failure and f"the control loop is failing: {failure}", self._parts.keeper.problem]
        return [
            *filter(None, (*own, self._parts.tenure.problem)),
            *(plane.books.warnings if plane.books else ()),
            *plane.telemetry.warnings(),
            *plane.traffic.warnings(),
            *secrets.warnings(plane.pool),
            *self._parts.alerts.warnings(),
            *self.remote.warnings(),
        ]

    def agent_contact(self) -> AgentContact | None:
        return self._parts.agent_contact

    def gateway_contact(self) -> AgentContact:
        return self._parts.link_port.contact()

    def own_gateway(self) -> RunningGateway:
        return self._parts.keeper.gateway

    def wait_for_lull(self) -> None:
        self._parts.loop_thread.wait_for_lull(_LONGEST_YIELD_S)

    def is_closing(self) -> bool:
        return self._server.should_exit

    def shut_down(self, caller: Caller, stop_work: bool) -> None:
        def finish() -> None:
            if stop_work:
                _stop_work(self._parts, caller)
                time.sleep(_LAST_LOOK_S)
            self._server.should_exit = True

        self._parts.tenure.dismisses_standbys = True
        self.announce("the control plane stops" + (", and all work with it" if stop_work else ""), caller)
        threading.Thread(target=finish, name="shutdown", daemon=True).start()


def _stop_work(parts: Parts, caller: Caller) -> None:
    """Over and over, since more may be submitted while the rest uses its grace."""
    while parts.plane.pool.workloads:
        with suppress(PoolError):
            parts.plane.stop_all(caller)
        time.sleep(_STOP_POLL_S)
    pool, gives_up_s = parts.plane.pool, time.monotonic() + _HOLDERS_LEAVE_S
    pool.is_winding_down = pool.spec.engine != "local"
    while pool.is_winding_down and time.monotonic() < gives_up_s:
        parts.loop_thread.settle()
        if not pool.engine_has_work:
            break
        time.sleep(_STOP_POLL_S)


def _leave_admin_token(home: Home, parts: Parts) -> None:
    """A revoked or deleted one is replaced, so the owner of the home is never locked out."""
    pool, user = parts.plane.pool, parts.owner.user
    try:
        credentials.authenticate(pool, home.admin_token.read_text(errors="replace").strip())
    except (FileNotFoundError, Unauthenticated):
        with pool.changing():
            token = credentials.create_token(pool, user, user, Role.ADMIN, None)
        write_private(home.admin_token, f"{token.secret}\n".encode())
