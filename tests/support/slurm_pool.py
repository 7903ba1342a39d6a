"""A real, shared pool on a Slurm test cluster, with an agent on each node. The lab must be entered."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from gpupool import Client
from gpupool.agent.health import virtual_machine
from gpupool.domain.errors import PoolError
from tests.support.live_pool import BIN, FREE_PORTS, LivePool
from tests.support.slurm.lab import DAEMONS
from tests.support.slurm.machine import SPOOL
from tests.support.waiting import eventually

USERS = {name: {"unix_user": name} for name in ("alice", "bob", "carol")}


class SlurmPool(LivePool):
    """`with SlurmPool(lab) as pool: pool.up(policy)`. Leaving it stops its work; its accounts stay."""

    def __init__(self, lab):
        folder = Path(tempfile.mkdtemp(prefix="pool-", dir=lab.scratch))
        folder.chmod(0o1777)
        super().__init__(folder)
        self.lab = lab
        self.spec = {}
        self.agents = {}
        self.agent_envs = {}
        """What a node's agent has in its environment at every start."""
        self._clients = {}

    def __exit__(self, *failure):
        try:
            for daemon in DAEMONS:
                self.lab.start(daemon)
            self._print_last_look()
            super().__exit__(*failure)
        finally:
            for node in list(self.agents):
                self.stop_agent(node)
            print(self.control_log())
        assert "Traceback" not in self.control_log()

    def up(self, policy=None, agents=True):
        """On a cluster without jobs, which it then manages. `policy` has the keys of a pool's spec."""
        self.spec = {"kind": "pool", "engine": "slurm", "users": USERS, **(policy or {})}
        self.gpupool("up", "--detach", "--shared", *FREE_PORTS, "-f", "-", stdin=json.dumps(self.spec))
        if agents:
            self.start_agents()
        return self

    def start_agents(self):
        for node in self.client.nodes():
            self.start_agent(node.name)
        eventually(lambda: all(self._agent_log(node).stat().st_size for node in self.agents), "the agents")

    def start_agent(self, node, env=None):
        """`env` is added to its environment, as to give it an `NvmlStub`."""
        credential = self.folder / f"{node}.credential"
        if not credential.exists():
            credential.write_text(self.client.create_token(node=node).secret)
            credential.chmod(0o600)
        self.stop_agent(node)
        options = ["--credential", credential, "--root", self.node_root(node)]
        command = [*self.lab.prefix(node=node), BIN / "gpupool", "agent", *options]
        env = os.environ | self.agent_envs.get(node, {}) | (env or {})
        with self._agent_log(node).open("wb") as log:
            self.agents[node] = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def stop_agent(self, node):
        if agent := self.agents.pop(node, None):
            agent.kill()
            agent.wait()

    def node_root(self, node):
        """What its agent takes for the node's /, so that this machine's log and disk count for nothing."""
        virtual_machine.create(root := self.folder / "machines" / node)
        return root

    def write_kernel_line(self, node, message, priority=3):
        """A process's lines have a priority of 8 or more."""
        if node in self.agents and self.agents[node].poll() is None:
            # What is there before a monitor's very first look is history.
            cursor = Path(f"/proc/{self.agents[node].pid}/root{SPOOL}/{node}/health/cursor")
            eventually(cursor.exists, f"the health monitor of {node}")
        virtual_machine.write_to_log(self.node_root(node), message, priority)

    def renew_boot_id(self, node):
        """Empties its kernel log too, as a reboot does. Returns the id."""
        return virtual_machine.boot(self.node_root(node))

    def as_user(self, user):
        """A member's client."""
        if user not in self._clients:
            self._clients[user] = Client(token=self.client.create_token(user=user).secret, home=self.home)
        return self._clients[user]

    def job(self, user, name, command, **spec):
        return self.as_user(user).submit(
            {"name": name, "command": command, "workdir": str(self.folder), **spec}
        )

    def events(self, kind):
        return [event for event in self.client.events() if event.kind == kind]

    def warnings(self):
        return "\n".join(self.client.status().warnings)

    def control_log(self):
        log = self.home / "control" / "control-plane.log"
        return log.read_text() if log.exists() else ""

    def _agent_log(self, node):
        return self.folder / f"{node}.agent.log"

    def _print_last_look(self):
        """pytest shows it if the test has failed."""
        print(self.lab.run(["squeue", "-o", "%i %j %u %q %T %r %N %b %y %n"]).stdout)
        print(self.lab.run(["sinfo", "-N", "-O", "NodeList,StateComplete,GresUsed:40"]).stdout)
        with contextlib.suppress(PoolError):
            for event in self.client.events(limit=60):
                print(event)
