"""What the engine tests work with: an engine, a folder for its runs, and shorthand."""

import contextlib
import itertools
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

from gpupool.domain.node import Placement
from gpupool.engines.local.engine import LocalEngine
from gpupool.engines.local.inventory import virtual_nodes
from gpupool.engines.local.launcher_client import ask
from gpupool.engines.protocol import Launch, LogSource, Service
from gpupool.home import Home
from gpupool.runner import lifeline_protocol
from tests.support.waiting import eventually

SECRET = "a secret"
SERVER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("replica_server.py")))


def now_ms():
    return time.time_ns() // 1_000_000


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def service(**changes):
    return replace(Service("/health", 20_000, 20_000, SECRET), **changes)


class Bench:
    """Uses only the `Engine` protocol. `connect` gives a new engine on the same pool."""

    most_nodes = 2
    is_local = True
    """A cluster chooses the GPUs, its runners choose their ports, and their news takes a moment to come."""

    def __init__(self, connect, folder):
        self.folder = folder
        self._connect = connect
        self._numbers = itertools.count()
        self._places = {}
        self.engine = connect()

    def reconnect(self):
        self.engine.close()
        self.engine = self._connect()

    def launch(self, command, nodes=1, gpus=(0,), **changes):
        number = next(self._numbers)
        placements = tuple(
            Placement(node.name, gpus, 1000, 1024) for node in self.engine.observe().nodes[:nodes]
        )
        launch = Launch(
            run_id=f"run-{number}",
            workload_id=f"work-{number}",
            name="trial",
            unix_user=self.engine.info.owner,
            command=("sh", "-c", command) if isinstance(command, str) else command,
            workdir=str(self.folder),
            env={},
            placements=placements,
            restarts=0,
            grace_ms=20_000,
        )
        return replace(launch, **changes)

    def start(self, command, **changes):
        launch = self.launch(command, **changes)
        self.engine.start(launch)
        return launch

    def stop(self, launch, within_ms=60_000):
        self.engine.stop(launch.run_id, now_ms() + within_ms)

    def report(self, launch):
        return self.engine.observe().runs[launch.run_id]

    def task(self, launch):
        return self.report(launch).tasks[0]

    def until(self, launch, condition):
        return eventually(lambda: condition(task := self.task(launch)) and task, "the task to change")

    def ended(self, launch):
        eventually(lambda: self.report(launch).ended, "the run to end")
        return self.task(launch)

    def address(self, launch):
        if self.is_local:
            return self.report(launch).address
        return eventually(lambda: self.report(launch).address, "the replica's address")

    def places(self, launch):
        """Remembered, since a log is read from its node also after its run is forgotten."""
        if not self.is_local and (report := self.engine.observe().runs.get(launch.run_id)):
            self._places[launch.run_id] = report.placements
        return self._places.get(launch.run_id) or launch.placements

    def source(self, launch, rank=0):
        node = places[rank].node if (places := self.places(launch)) else ""
        return LogSource(launch.workload_id, launch.run_id, rank, launch.unix_user, node)

    def log(self, launch, rank=0):
        return self.engine.read_log(self.source(launch, rank), 0, 1 << 20).data.decode()

    def lines(self, name, count=1):
        """Wait until a run has written that many lines to a file in its folder."""
        path = self.folder / name
        eventually(lambda: path.exists() and path.read_text().count("\n") >= count, f"lines in {name}")
        return path.read_text().splitlines()

    def pids(self, count=1):
        return [int(line) for line in self.lines("pids", count)]

    def end_all_runs(self):
        for run_id in self.engine.observe().runs:
            self.engine.stop(run_id, now_ms())
        eventually(lambda: all(run.ended for run in self.engine.observe().runs.values()), "all runs to end")


class LocalBench(Bench):
    def __init__(self, folder, machine=None):
        # Longer than a Unix socket's path may be.
        self.home = Home(folder / ("pool-" + "x" * 110))
        machine = machine or virtual_nodes("2x4")
        super().__init__(lambda: LocalEngine(self.home, machine, None), folder)

    def launcher(self):
        return psutil.Process(ask(self.home, "greet")[0]["pid"])

    def runner(self, launch):
        self.until(launch, lambda task: task.started_ms)
        (runner,) = (each for each in self.launcher().children() if f"{launch.run_id}/0" in each.cmdline())
        return runner

    def spool(self, name):
        return self.home.launcher / "spool" / name

    def clean_up(self):
        self.reconnect()
        self.end_all_runs()
        self.engine.retire()


def kill(process):
    process.kill()
    eventually(lambda: not is_alive(process.pid), "the process to die")


@contextlib.contextmanager
def lifeline(address, secret=SECRET):
    """A gateway's end. It gives a function that reads the next state: empty once the runner hangs up."""
    with (
        socket.create_connection((address.host, address.lifeline_port), 20) as link,
        link.makefile("rb") as lines,
    ):
        link.sendall(b"nonce\n")
        proof, nonce = lines.readline().split()
        assert proof == lifeline_protocol.proof(SECRET, lifeline_protocol.RUNNER, b"nonce")
        link.sendall(lifeline_protocol.proof(secret, lifeline_protocol.GATEWAY, nonce) + b"\n")
        yield lambda: lines.readline().strip()
