"""`demo`, `up` and `down`."""

import gc
import os
import re
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpupool.cli.database_option import database_option
from gpupool.cli.terminal import connect, json_option, print_json, print_page, tell, warn
from gpupool.domain.errors import InvalidInput, PoolError, Unauthenticated, Unavailable

if TYPE_CHECKING:
    from gpupool.domain.views.pool import PoolStatus
    from gpupool.home import Home
    from gpupool.readers.spec_file import WrittenSpec

_POLL_S = 0.05
_HOLDS_UP = re.compile("does not answer|loop is failing")
_PORT = click.IntRange(0, 65535)


_START_OPTIONS = (
    click.option("--file", "-f", type=Path, metavar="FILE", help="The pool's policy."),
    click.option("--port", type=_PORT, metavar="N", help="The API's: 8470. 0 picks a free one."),
    click.option("--gateway-port", type=_PORT, metavar="N", help="The gateway's: 8480."),
    click.option("--host", help="Where the API listens: 127.0.0.1."),
    click.option(
        "--cert", metavar="FILE", help="Also serve the API to all, over TLS with this certificate; or off."
    ),
    click.option("--key", metavar="FILE", help="Its private key, unless that file holds it."),
    click.option("--tls-port", type=click.IntRange(1, 65535), metavar="N", help="For that: 8443."),
    click.option("--gateway-host", help="Where the gateway listens: 127.0.0.1."),
    click.option(
        "--gateway-cert", metavar="FILE", help="Serve inference over TLS with this certificate; or off."
    ),
    click.option("--gateway-key", metavar="FILE", help="Its private key, unless that file holds it."),
    click.option("--link-port", type=_PORT, metavar="N", help="For further gateways, if any: 8472."),
    click.option("--agent-port", type=_PORT, metavar="N", help="On Slurm, for the nodes' agents: 8471."),
    click.option("--agent-host", help="On Slurm, this host as the nodes reach it. Default: its name."),
    click.option("--shared", is_flag=True, help="Run each user's work as that user. Needs root."),
    click.option("--service-user", help="Who a shared pool runs as: gpupool."),
    database_option,
)


def start_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_START_OPTIONS):
        command = option(command)
    return command


def read_policy(file: Path | None) -> "WrittenSpec | None":
    from gpupool.readers.spec_file import read_specs

    specs = read_specs(file) if file else []
    if len(specs) > 1:
        raise InvalidInput(
            f"{file}: `up` takes one pool, and this file has {len(specs)} specs. Use `gpupool apply`"
        )
    return specs[0] if specs else None


@click.command()
@click.option("--slurm", is_flag=True, help="On a Slurm test cluster whose nodes are all this machine.")
@click.option("--stay", is_flag=True, help="Keep the pool and its console up at the end, until Ctrl-C.")
def demo(slurm: bool, stay: bool) -> None:
    """Show the whole story on this machine, in about a minute."""
    from gpupool.demo.story import play

    play(on_slurm=slurm, stays=stay)


@click.command()
@click.option("--virtual-gpus", metavar="2x4", help="Two virtual nodes of four GPUs, in place of real ones.")
@click.option("--dcgm-exporter", metavar="URL", help="Read the GPUs from there, not through NVML; or off.")
@click.option("--groundwork", hidden=True)
@start_options
@click.option("--detach", "-d", is_flag=True, help="Return once the pool is ready.")
@json_option
def up(file: Path | None, detach: bool, as_json: bool, **settings: Any) -> None:
    """Start the pool. Options are remembered for the next time."""
    import logging

    from gpupool.home import Home
    from gpupool.server.settings import UpRequest

    request = UpRequest(read_policy(file), **settings)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")

    def report(status: "PoolStatus", warnings: list[str]) -> None:
        from gpupool.reports.pool import status_page

        print_json(status) if as_json else print_page(status_page(status))
        warn([*warnings, *status.warnings])
        tell("The pool is up. " + ("`gpupool down`" if detach else "Ctrl-C") + " stops its control plane.")
        tell(f"The console is at {status.url}, and `gpupool console` prints a link that signs you in.")

    def stand_by(standby: "Standby") -> None:
        print_json(standby) if as_json and detach else None
        warn([f"a standby takes the pool as it finds it, so {file} is not applied"] if file else [])
        tell(f"Another control plane runs this pool. This one (pid {standby.pid}) stands by to take over.")

    # These modules stay for good, and looking for garbage among them would be a tenth of the start.
    gc.disable()
    from gpupool.server.detach import Standby, start_detached
    from gpupool.server.process import serve
    from gpupool.server.succession import Dismissed

    gc.freeze()
    gc.enable()
    if detach:
        outcome, warnings = start_detached(Home.from_environment(), request)
        stand_by(outcome) if isinstance(outcome, Standby) else report(outcome, warnings)
        return
    try:
        _say_what_goes_on(
            serve(Home.from_environment(), request, report, lambda: stand_by(Standby(os.getpid())))
        )
    except Dismissed as dismissal:
        tell(dismissal.message)


@click.command()
@click.option("--stop-work", is_flag=True, help="Stop every job and endpoint first.")
def down(stop_work: bool) -> None:
    """Stop the control plane. Jobs and endpoints go on, unless told."""
    from gpupool.home import Home

    home, is_local = Home.from_environment(), not os.environ.get("GPUPOOL_URL")
    if is_local and _is_down(home):
        _finish_without_control_plane(home, stop_work, "The control plane is not running.")
        return
    try:
        before = connect().status()
        connect().shut_down(stop_work=stop_work)
    except (Unauthenticated, Unavailable) as error:
        # The home's owner must be able to restart the pool, which replaces a revoked admin token,
        # and to stop one whose database is away.
        if isinstance(error, Unavailable) and not error.message.startswith("the database"):
            raise
        if not is_local or os.environ.get("GPUPOOL_TOKEN") or not (pid := home.control_plane_pid()):
            raise
        os.kill(pid, signal.SIGTERM)
        while home.control_plane_pid() == pid:
            time.sleep(_POLL_S)
        _finish_without_control_plane(home, stop_work, "The control plane has stopped.")
        return
    if stop_work and (before.running_jobs or before.endpoints):
        tell("Stopping all work; each run gets its grace.")
    told: set[str] = set()
    while (status := _status()) or (is_local and home.control_plane_pid() == before.pid):
        # Work cannot be stopped while the engine is away, which would otherwise look like a hang.
        troubles = (
            {one for one in status.warnings if _HOLDS_UP.search(one)} if status and stop_work else set()
        )
        warn(sorted(troubles - told))
        told |= troubles
        time.sleep(_POLL_S)
    _say_what_goes_on(before, stop_work)


def _is_down(home: "Home") -> bool:
    try:
        return home.control_plane_pid() is None
    except PermissionError:  # someone else's pool, which the client explains
        return False


def _finish_without_control_plane(home: "Home", stop_work: bool, news: str) -> None:
    if not home.has_pool:
        tell(f"{news} There is no pool in {home.root}.")
    elif stop_work:
        from gpupool.server.process import stop_abandoned_work

        stop_abandoned_work(home)
        tell(f"{news} All work is stopped.")
    else:
        tell(f"{news} Any work that it left goes on; `gpupool down --stop-work` ends it.")


def _status() -> "PoolStatus | None":
    try:
        return connect().status()
    except PoolError:
        return None


def _say_what_goes_on(status: "PoolStatus", was_stopped: bool = False) -> None:
    from gpupool.domain.units import count_of

    holds_blocks = status.cluster and any(guarantee.held for guarantee in status.guarantees)
    counts = ((status.running_jobs, "job"), (status.endpoints, "endpoint"))
    going_on = [count_of(count, noun) for count, noun in counts if count]
    going_on += ["the guarantees' holder jobs"] if holds_blocks else []
    if was_stopped or not going_on:
        tell(f"The control plane has stopped. Nothing {'of its own ' if status.cluster else ''}is running.")
    else:
        tell("The control plane has stopped.")
        tell(f"Still running: {' and '.join(going_on)}. `gpupool down --stop-work` ends all work.")
    if status.waiting_jobs and not was_stopped:
        where = "Left in Slurm's queue" if status.cluster else "Kept in the queue until the next `gpupool up`"
        tell(f"{where}: {count_of(status.waiting_jobs, 'job')}.")
