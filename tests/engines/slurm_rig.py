"""What surrounds the Slurm engine in a live pool: its launcher, accounts, agents and control loop."""

import contextlib
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from gpupool.agent.health import virtual_machine
from gpupool.domain.clusters.slurm_names import guarantee_account, project_account
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import Unavailable
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.agent_credential import AgentContact, AgentCredential
from gpupool.engines.local.launcher.accounts import named_account
from gpupool.engines.protocol import Charter
from gpupool.engines.slurm.engine import SlurmEngine
from gpupool.engines.slurm.launcher import LauncherCommands
from gpupool.server.agent_certificate import ensure_certificate
from gpupool.server.agent_listener import AgentListener
from tests.support.unix_users import SERVICE_USER
from tests.support.waiting import eventually

USER, PROJECT, GUARANTEE = "alice", "trials", "prod"
ONE_GPU_PROJECT = "visits"

_POLICY = {
    "teams": {
        "testers": {"projects": [PROJECT], "members": [USER], "max_priority": "serving"},
        "guests": {"projects": [ONE_GPU_PROJECT], "members": [USER], "limit": 1},
    },
    "users": {USER: {"unix_user": USER}},
    "guarantees": {GUARANTEE: {"project": PROJECT, "gpus": 4, "run_as": USER}},
    "health": {"tests": {"run_as": USER}},
}
_FRESH_FOR_S = 0.1


@contextlib.contextmanager
def slurm_rig(lab):
    """Enter the lab to use it. Its accounts stay: on 22.05 they take longer to remove than a lab to start."""
    with lab.entered():
        rig = Rig(lab)
    try:
        with lab.entered():
            rig.keep_to(Charter(PoolSpec.model_validate(_POLICY), frozenset()))
            rig.await_accounts()
            rig.start_agents()
        yield rig
    finally:
        lab.is_spent = True
        for node in list(rig.agents):
            rig.stop_agent(node)
        rig.launcher.close()


class Rig:
    def __init__(self, lab):
        self.lab = lab
        self.folder = Path(tempfile.mkdtemp(prefix="rig-", dir=lab.scratch))
        self.launcher = LauncherCommands(SERVICE_USER)
        self.agents = {}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._contact = AgentContact("127.0.0.1", port, ensure_certificate(self.folder / "agent-port.pem"))

    def engine(self, folder, commands=None):
        engine = SlurmEngine(commands or self.launcher, folder, named_account(SERVICE_USER))
        engine.steward(Stewardship("managing"))
        return engine

    def listener(self, engine):
        listening = socket.create_server(("127.0.0.1", self._contact.port))
        return AgentListener(
            listening,
            self.folder,
            engine.inbox,
            engine.keyring,
            lambda secret: secret.removeprefix("secret_"),
        )

    def keep_to(self, charter):
        def is_done():
            _, problems = engine.keep_to(charter)
            assert all(problem.startswith("will ") for problem in problems), problems
            return not problems

        with contextlib.closing(self.engine(self.folder / "accounts")) as engine:
            engine.observe()
            eventually(is_done, "the accounts to be as wanted", 60)

    def await_accounts(self):
        for account in (*map(project_account, (PROJECT, ONE_GPU_PROJECT)), guarantee_account(GUARANTEE)):
            trial = ["sbatch", "--test-only", f"--account={account}", "--wrap=true"]
            eventually(lambda trial=trial: not self.lab.run(trial, USER, check=False).returncode, account)

    def start_agents(self):
        """Those that are not running."""
        logs = []
        for node in (node.name for node in self.lab.nodes):
            if node in self.agents and self.agents[node].poll() is None:
                continue
            credential, log = self.folder / f"{node}.credential", self.folder / f"{node}.log"
            credential.touch(0o600)
            credential.write_text(AgentCredential(self._contact, node, f"secret_{node}").line)
            agent = [sys.executable, "-m", "gpupool", "agent", "--credential", credential]
            virtual_machine.create(root := self.folder / "machines" / node)
            agent += ["--root", root]
            with log.open("wb") as output:
                self.agents[node] = subprocess.Popen(
                    [*self.lab.prefix(node=node), *agent], stdin=subprocess.DEVNULL, stderr=output
                )
            logs.append(log)
        eventually(lambda: all(log.stat().st_size for log in logs), "the agents' first words")
        assert not any(log.read_text().startswith("error") for log in logs)

    def stop_agent(self, node):
        agent = self.agents.pop(node)
        agent.kill()
        agent.wait()


class LiveEngine:
    """An engine with its agents' port, observed on every wake, since that is when it does its upkeep."""

    def __init__(self, rig, folder, commands, hears_agents):
        self._engine = engine = rig.engine(folder, commands)
        self.info, self.check_user, self.read_log = engine.info, engine.check_user, engine.read_log
        self.cluster = engine
        self.orders = self.pins = None
        """Once set, they are sent after every look, as the loop does."""
        self._turn = threading.Lock()
        self._fresh_until, self._observation = 0, engine.observe()
        self._listener = rig.listener(engine) if hears_agents else None
        self._watcher = lambda: None
        self._woken = threading.Event()
        self._is_looking, self.is_closed = True, False
        self._loop = threading.Thread(target=self._look_when_woken)
        self._loop.start()
        engine.watch(self._wake)

    def watch(self, wake):
        self._watcher = wake

    def observe(self):
        """Tests poll faster than Slurm answers, so a look is reused for a moment if nothing has happened."""
        with self._turn:
            if time.monotonic() >= self._fresh_until:
                self._fresh_until = time.monotonic() + _FRESH_FOR_S
                self._observation = self._engine.observe()
                if self.orders is not None:
                    self._engine.order(self.orders)
                if self.pins is not None:
                    self._engine.pin(self.pins)
            return self._observation

    def start(self, launch):
        self._act(self._engine.start, launch)

    def stop(self, run_id, deadline_ms):
        self._act(self._engine.stop, run_id, deadline_ms)

    def forget(self, run_id):
        self._act(self._engine.forget, run_id)

    def stop_looking(self):
        self._is_looking = False
        self._woken.set()
        self._loop.join()

    def close(self):
        if not self.is_closed:
            self.is_closed = True
            self.stop_looking()
            if self._listener:
                self._listener.close()
            self._engine.close()

    def _act(self, action, *arguments):
        with self._turn:
            self._fresh_until = 0
            action(*arguments)

    def _wake(self):
        self._fresh_until = 0
        self._woken.set()
        self._watcher()

    def _look_when_woken(self):
        while self._is_looking and self._woken.wait():
            self._woken.clear()
            with contextlib.suppress(Unavailable):
                if self._is_looking:
                    self.observe()
