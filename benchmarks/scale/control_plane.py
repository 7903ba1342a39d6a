"""The control plane's own process, with the stand-in engine and the real agents' port.

Its arguments are its home, how many nodes it has, and after how many seconds each time a job ends.
"""

import random
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.policy.busy_pool import make_nodes
from benchmarks.scale.engine import StandInEngine
from benchmarks.scale.looped_pool import wall_clock_ms
from benchmarks.scale.site import OWNER
from gpupool.control.access import credentials
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.domain.health.report import HealthSink
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.domain.wire.readings import ReadingSink
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.keyring import Keyring
from gpupool.home import Home
from gpupool.server import process, startup
from gpupool.server.agent_listener import AgentListener
from gpupool.server.footing import listen
from gpupool.server.settings import Settings, UpRequest

_LOOPBACK = "127.0.0.1"


class _StandInFooting:
    def __init__(self, nodes: int, end_every_s: float, home: Home, settings: Settings, *_: object) -> None:
        self.settings = settings
        self.nodes = make_nodes(nodes)
        self._home = home
        self._engine = StandInEngine(self.nodes, wall_clock_ms)
        self._end_every_s = end_every_s

    def prepare(self, stack: ExitStack) -> None:
        pass

    def open(self, stack: ExitStack) -> StandInEngine:
        return self._engine

    def attach(self, pool: Pool, request: UpRequest, stack: ExitStack) -> AgentContact:
        self._engine.adopt(pool.runs.values())
        folder, listener = self._home.slurm, listen(_LOOPBACK, 0, "--agent-port")
        port = listener.getsockname()[1]
        inbox, keyring = stack.enter_context(closing(Inbox(folder / "inbox"))), Keyring(folder / "key")
        for run in pool.runs.values():
            inbox.expect(run.id, OWNER, len(run.placements))
        authenticate = partial(credentials.authenticate_node, pool)
        self._agents = stack.enter_context(
            closing(AgentListener(listener, folder, inbox, keyring, authenticate))
        )
        return AgentContact(_LOOPBACK, port, self._agents.fingerprint)

    def carry_readings(self, sink: ReadingSink, stack: ExitStack) -> None:
        self._agents.carry_readings(sink)

    def carry_health(self, sink: HealthSink, stack: ExitStack) -> None:
        self._agents.carry_health(sink)
        ends = Chore("ending jobs", partial(self._end_a_job, random.Random(0)), self._end_every_s, False)
        stack.enter_context(closing(ends)).start()

    def _end_a_job(self, chance: random.Random) -> list[str]:
        engine = self._engine
        jobs = [run_id for run_id, report in list(engine.reports.items()) if not report.tasks[0].ready]
        for run_id in {*engine.stopping, chance.choice(jobs)}:
            engine.finish(run_id)
        return []


if __name__ == "__main__":
    home, nodes, end_every_s = sys.argv[1:]
    with mock.patch.object(startup, "_footing", partial(_StandInFooting, int(nodes), float(end_every_s))):
        request = UpRequest(port=0, gateway_port=0)
        process.serve(Home(Path(home)), request, lambda *_: print(flush=True), on_standby=lambda: None)
