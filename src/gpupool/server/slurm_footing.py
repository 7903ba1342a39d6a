"""Starting a pool on a Slurm cluster."""

import socket
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpupool.control import policy_change
from gpupool.control.access import credentials
from gpupool.control.clusters import groundwork
from gpupool.control.pool import Pool
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.event import POOL_ACTOR
from gpupool.domain.health.report import HealthSink
from gpupool.domain.node import Node
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.domain.wire.readings import ReadingSink
from gpupool.engines.local.launcher.accounts import named_account
from gpupool.engines.protocol import Engine
from gpupool.engines.slurm.commands import Commands, DirectCommands, Refused
from gpupool.engines.slurm.engine import SlurmEngine
from gpupool.engines.slurm.launcher import LauncherCommands
from gpupool.engines.slurm.observing.inventory import read_node_rows, take_inventory
from gpupool.engines.slurm.observing.site import read_site
from gpupool.engines.slurm.observing.terms import Terms
from gpupool.home import Home
from gpupool.server.agent_listener import AgentListener
from gpupool.server.footing import listen
from gpupool.server.settings import Settings, UpRequest

_LOOPBACK = "127.0.0.1"


class SlurmFooting:
    """A pool that has run before also starts while Slurm does not answer."""

    def __init__(self, home: Home, settings: Settings, stack: ExitStack) -> None:
        self._home = home
        self._commands: Commands = DirectCommands()
        self.nodes: Collection[Node] | None = None
        if settings.cluster is None:
            settings = self._survey(settings)
        host = settings.agent_host or _LOOPBACK
        everywhere = "::" if ":" in host else "0.0.0.0"
        listener = listen(host if host == _LOOPBACK else everywhere, settings.agent_port, "--agent-port")
        self._agents_socket = stack.enter_context(listener)
        # Every node's credential holds the port, so one that was picked freely is kept.
        self.settings = replace(settings, agent_port=listener.getsockname()[1])

    def _survey(self, settings: Settings) -> Settings:
        site = read_site(self._commands)
        try:
            inventory = take_inventory(read_node_rows(self._commands), Stewardship(), {}, None, Terms())
        except Refused as refusal:
            raise Unavailable(f"cannot list the nodes of Slurm {site.version}: {refusal.message}") from None
        if not inventory.nodes and not settings.groundwork:
            raise InvalidInput(
                f"no node of cluster {site.cluster} has GPUs. Slurm needs `GresTypes=gpu` in slurm.conf, "
                "`Gres=gpu:TYPE:COUNT` on each node's line, and the devices in gres.conf"
            )
        self.nodes = inventory.nodes.values()
        own_name = _LOOPBACK if inventory.is_on_one_machine else socket.gethostname()
        return replace(settings, cluster=site.cluster, agent_host=settings.agent_host or own_name)

    def prepare(self, stack: ExitStack) -> None:
        if self.settings.service_user:
            self._commands = stack.enter_context(closing(LauncherCommands(self.settings.service_user)))

    def open(self, stack: ExitStack) -> Engine:
        service = named_account(self.settings.service_user) if self.settings.service_user else None
        self._engine = SlurmEngine(self._commands, self._home.slurm, service, self.settings.cluster)
        return stack.enter_context(closing(self._engine))

    def attach(self, pool: Pool, request: UpRequest, stack: ExitStack) -> AgentContact:
        if not pool.is_on_cluster:
            with pool.changing():
                policy_change.put_in_force(pool, PoolSpec(engine="slurm"), POOL_ACTOR)
        self._engine.soperator.setting = lambda: pool.spec.slurm.soperator
        if self.settings.groundwork:
            groundwork.lay(pool, Path(self.settings.groundwork))
            stack.enter_context(closing(groundwork.follower(pool, Path(self.settings.groundwork)))).start()
        authenticate = partial(credentials.authenticate_node, pool)
        inbox, keyring = self._engine.inbox, self._engine.keyring
        agents = AgentListener(self._agents_socket, self._home.slurm, inbox, keyring, authenticate)
        stack.callback(agents.close)
        self._agents = agents
        return AgentContact(
            self.settings.agent_host or _LOOPBACK, self.settings.agent_port, agents.fingerprint
        )

    def carry_readings(self, sink: ReadingSink, stack: ExitStack) -> None:
        self._agents.carry_readings(sink)
        stack.callback(self._agents.carry_readings, None)

    def carry_health(self, sink: HealthSink, stack: ExitStack) -> None:
        self._agents.carry_health(sink)
        stack.callback(self._agents.carry_health, None)
