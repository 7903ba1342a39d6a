"""Starts a pool of its own, and plays the story on it as a user would: by commands and the API."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gpupool.agent.health.virtual_machine import write_to_log
from gpupool.client.client import Client
from gpupool.demo import cast
from gpupool.demo.on_slurm import check_is_test_cluster, stage_set
from gpupool.demo.stage import Stage
from gpupool.demo.traffic import MAX_CALLERS, Traffic
from gpupool.domain.errors import PoolError
from gpupool.home import Home
from gpupool.reports.usage.terminal import usage_page, verification_page

_QUIET_CALLERS = 2
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INTRODUCTION = (
    "One pool of {}. Two are guaranteed to chat; training and inference share the rest.\n"
    "The pool, its gateway and the processes are real. The programs are toys, and the price is an example."
)
_ON_SLURM = "8 GPUs, which plain sbatch jobs leave free on this Slurm cluster"


def play(on_slurm: bool = False, stays: bool = False) -> None:
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
    if on_slurm:
        check_is_test_cluster()
    introduction = Text(_INTRODUCTION.format(_ON_SLURM if on_slurm else "8 virtual GPUs"))
    with _own_pool(on_slurm, lambda: console.print(introduction)) as home:
        admin = Client(home=home.root)
        status = admin.status()
        console.print(Text(f"Watch it in the web console: {admin.sign_in_link()}"), soft_wrap=True)
        # In a single-user pool only admins may run work. The tokens tell the users apart in the ledger.
        users = {
            user: Client(status.url, admin.create_token(user=user, role="admin").secret)
            for user in ("deployer", "trainer", "tuner")
        }
        users["deployer"].apply(cast.ENDPOINT)
        key = users["deployer"].create_key("chat").secret or ""
        live = Live(console=console, auto_refresh=False, transient=True)
        with closing(Traffic(status.gateway_url, key)) as traffic, live:
            stage = Stage(admin, console, live, traffic)
            _play_scenes(stage, traffic, users)
            # A stream that has begun on a failing node may be cut off.
            has_served_all = not traffic.failed
            if not on_slurm:
                _play_node_failure(stage, users["trainer"], home)
        if not stays:
            admin.wait(admin.stop("chat").id, timeout_s=60)
        _conclude(console, admin, stage, traffic, has_served_all)
        if stays:
            console.print(
                Text(f"\nThe pool stays until Ctrl-C. Its console: {admin.sign_in_link()}"), soft_wrap=True
            )
            signal.pause()
        else:
            console.print(Text("With `gpupool demo --stay`, the pool and its console stay up at the end."))


def _play_scenes(stage: Stage, traffic: Traffic, users: dict[str, Client]) -> None:
    def has_replicas(count: int) -> bool:
        return stage.workloads["chat"].ready_replicas == stage.workloads["chat"].gpus == count

    def evicted_jobs_have(word: str) -> bool:
        evicted = [one.name for one in stage.workloads.values() if one.evictions]
        return bool(evicted) and all(
            any(line.startswith(word) for line in stage.logs[name]) for name in evicted
        )

    traffic.callers = _QUIET_CALLERS
    for user, job in cast.JOBS:
        users[user].submit(job)
    stage.scene(
        "Training fills the pool. One job waits, and the idle guaranteed GPU is not lent to it.",
        until=lambda: has_replicas(1) and stage.count("running") == len(cast.JOBS) - 1,
        then_s=8,
    )
    traffic.callers = MAX_CALLERS
    stage.scene(
        "Traffic rises. The endpoint fills its guarantee, then takes GPUs from the jobs that lose least.",
        until=lambda: has_replicas(MAX_CALLERS // cast.TARGET_CONCURRENCY) and evicted_jobs_have("saved"),
        then_s=9,
    )
    traffic.callers = _QUIET_CALLERS
    stage.scene(
        "Traffic falls. The endpoint gives the GPUs back, and the jobs resume where they saved.",
        until=lambda: has_replicas(1) and evicted_jobs_have("resumed"),
        then_s=5,
    )
    stage.scene(
        "Every job runs to its end.", until=lambda: stage.count("succeeded") == len(cast.JOBS), then_s=1
    )


def _play_node_failure(stage: Stage, user: Client, home: Home) -> None:
    name = user.submit(cast.UNLUCKY_JOB).name
    stage.watch(until=lambda: len(stage.logs[name]) > 2)
    node = next(one for one in user.nodes() if any(gpu.workload == name for gpu in one.devices)).name
    write_to_log(home.machines / node, cast.FATAL_LOG_LINE)
    stage.scene(
        f"A GPU of {node} falls off the bus. Its work moves, and the node is rebooted and returned.",
        until=lambda: "recovered" in stage.events_seen and stage.workloads[name].state == "succeeded",
        then_s=1,
    )


def _conclude(console: Console, admin: Client, stage: Stage, traffic: Traffic, has_served_all: bool) -> None:
    stage.heading("Where the hours went: gpupool usage --by project,team,user\n")
    console.print(usage_page(admin.usage(["project", "team", "user"])))
    stage.heading("The promises, against the record: gpupool verify\n")
    verification = admin.verify()
    console.print(verification_page(verification))
    seen = ", ".join(sorted(stage.seen_on_guaranteed_gpus))
    console.print(Text(f"\nSeen on guaranteed GPUs: {seen}. Gateway: {traffic.summary}."))
    if not verification.passed or not has_served_all or stage.seen_on_guaranteed_gpus != {"chat"}:
        raise PoolError("the demo did not go as it should; see above")


@contextmanager
def _own_pool(on_slurm: bool, on_begun: Callable[[], None]) -> Iterator[Home]:
    """In a scratch home, whatever pool the user has. It is taken down however the demo ends."""
    with ExitStack() as stack:
        with _signals_put_off():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpupool-demo-")))
        on_begun()
        home, ports = folder / "home", ("--port", "0", "--gateway-port", "0")
        stack.callback(_gpupool, home, "down", "--stop-work")
        gpus = () if on_slurm else ("--virtual-gpus", cast.VIRTUAL_GPUS)
        policy = {"kind": "pool", "engine": "slurm"} if on_slurm else cast.pool()
        _gpupool(home, "up", "--detach", *gpus, *ports, "-f", "-", stdin=json.dumps(policy))
        if on_slurm:
            stack.enter_context(stage_set(Client(home=home), folder))
        yield Home(home)


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """So that nothing is left half made or half taken down. Later signals end the demo in good order."""
    caught: list[int] = []
    for number in _ENDINGS:
        signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        for number in _ENDINGS:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if caught:
        sys.exit(128 + caught[0])


def _gpupool(home: Path, *arguments: str, stdin: str = "") -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GPUPOOL_")}
    with _signals_put_off():
        done = subprocess.run(
            [sys.executable, "-m", "gpupool", *arguments],
            env=env | {"GPUPOOL_HOME": str(home)},
            input=stdin,
            capture_output=True,
            text=True,
            start_new_session=True,
            check=False,
        )
    if done.returncode:
        raise PoolError(f"`gpupool {arguments[0]}` failed: {done.stderr.strip()}")
