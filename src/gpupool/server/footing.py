"""What a pool stands on, one machine or a Slurm cluster, through the stages of a start."""

import os
import socket
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Protocol

from gpupool.agent.health.node_monitor import NodeMonitor
from gpupool.agent.health.node_root import checked_root
from gpupool.agent.health.virtual_monitor import VirtualMonitor
from gpupool.agent.telemetry.courier import Courier
from gpupool.control import policy_change
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, InvalidInput, PoolError, Unavailable
from gpupool.domain.health.report import HealthSink
from gpupool.domain.node import Node
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.domain.wire.readings import ReadingSink
from gpupool.engines.local.engine import LocalEngine
from gpupool.engines.local.inventory import discover_node, virtual_nodes
from gpupool.engines.local.launcher.accounts import named_account
from gpupool.engines.local.launcher_process import ensure_launcher
from gpupool.engines.protocol import Engine
from gpupool.home import Home
from gpupool.server.monitor_keeper import MonitorKeeper
from gpupool.server.settings import Settings, UpRequest


class Footing(Protocol):
    settings: Settings
    """With whatever was chosen on the way."""

    @property
    def nodes(self) -> Collection[Node] | None:
        """None if only the running engine will tell."""

    def prepare(self, stack: ExitStack) -> None:
        """While the process may still be root."""

    def open(self, stack: ExitStack) -> Engine: ...

    def attach(self, pool: Pool, request: UpRequest, stack: ExitStack) -> AgentContact | None:
        """Before the pool takes in its first observation."""

    def carry_readings(self, sink: ReadingSink, stack: ExitStack) -> None:
        """From now on, with those that were buffered meanwhile. The pool knows its nodes by then."""

    def carry_health(self, sink: HealthSink, stack: ExitStack) -> None:
        """Likewise. The sink is called from other threads, never from this one."""


class LocalFooting:
    def __init__(self, home: Home, settings: Settings) -> None:
        self.settings = settings
        self._home = home
        layout = settings.virtual_gpus
        self._machine = virtual_nodes(layout, settings.virtual_gpu_type) if layout else discover_node()
        # While the process may still be root, which the kernel log takes.
        self._monitor = None if layout else NodeMonitor(checked_root(), home.health)

    @property
    def nodes(self) -> Collection[Node]:
        return self._machine.nodes

    def prepare(self, stack: ExitStack) -> None:
        ensure_launcher(self._home, self.settings.service_user)
        if self.settings.virtual_gpus:
            self._home.machines.mkdir(0o700, exist_ok=True)
            if self.settings.service_user:
                service = named_account(self.settings.service_user)
                os.chown(self._home.machines, service.uid, service.gid, follow_symlinks=False)

    def open(self, stack: ExitStack) -> Engine:
        engine = LocalEngine(self._home, self._machine, self.settings.service_user)
        stack.callback(_let_go, engine)
        return engine

    def attach(self, pool: Pool, request: UpRequest, stack: ExitStack) -> None:
        if not request.virtual_gpus:
            return
        if pool.runs and not set(pool.nodes.values()) <= set(self.nodes):
            raise Conflict(
                "work is running on the present virtual GPUs. First run `gpupool down --stop-work`"
            )
        if request.policy is None:
            try:
                policy_change.check_fits(pool.spec, "local", self.nodes)
            except InvalidInput as refusal:
                raise InvalidInput(f"{refusal.message}. Give a policy for these GPUs with -f") from None

    def carry_readings(self, sink: ReadingSink, stack: ExitStack) -> None:
        if self.settings.virtual_gpus:
            return
        (node,) = self.nodes
        keeper = stack.enter_context(closing(MonitorKeeper(self._home, self.settings.dcgm_exporter)))
        stack.callback(Courier(keeper.folder.buffer, partial(sink.take, node.name)).close)

    def carry_health(self, sink: HealthSink, stack: ExitStack) -> None:
        names = [node.name for node in self.nodes]
        if self._monitor is None:
            stack.callback(VirtualMonitor(self._home.machines, self._home.health, names, sink).close)
        else:
            self._monitor.start(partial(sink.take, names[0]))
            stack.callback(self._monitor.close)


def listen(host: str, port: int, flags: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(f"cannot listen on {host} port {port}: {cause}. Choose another {flags}") from None


def _let_go(engine: LocalEngine) -> None:
    # A launcher that still has work refuses to retire, and leaves by itself after the last run.
    with suppress(PoolError):
        engine.retire()
