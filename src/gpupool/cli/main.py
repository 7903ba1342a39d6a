"""The `gpupool` command. Each command imports what it needs when it runs, so that all start fast."""

import gc
import os
import sys

import click

from gpupool.cli import (
    agent,
    alerts,
    backups,
    cluster,
    completion,
    credentials,
    diagnose,
    gateway,
    lifecycle,
    login,
    mcp,
    node,
    plan,
    pool,
    reliability,
    secrets,
    submit,
    top,
    usage,
    visits,
    workloads,
)
from gpupool.cli.groups import Commands
from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.home import Home
from gpupool.version import VERSION

_OF_THIS_MACHINE = ("demo", "up", "down", "diagnose", "agent", "gateway", "backup", "restore")


def _choose_pool(context: click.Context, _: click.Parameter, name: str | None) -> None:
    """In the environment, so that whatever the command starts uses the same."""
    if name is not None:
        os.environ["GPUPOOL_POOL"] = context.meta["pool"] = name


_pool_option = click.option(
    "--pool", metavar="NAME", expose_value=False, callback=_choose_pool, help="Use this saved login."
)


_SECTIONS = {
    "The pool": (
        *(lifecycle.demo, lifecycle.up, lifecycle.down, pool.status, credentials.console),
        *(top.top, pool.events, login.login, login.logout),
    ),
    "Jobs and endpoints": (
        *(submit.apply, submit.run, workloads.ps, workloads.show, workloads.logs, workloads.wait),
        *(workloads.stop, workloads.restart, workloads.rollback),
        *(visits.shell, visits.execute, visits.forward, visits.fetch),
    ),
    "Hours and money": (
        *(usage.usage, usage.commitments, plan.plan, reliability.reliability),
        *(usage.export, usage.reprice, usage.verify),
    ),
    "Access": (credentials.tokens, credentials.keys, secrets.secrets),
    "Machines": (pool.nodes, node.node, diagnose.diagnose, alerts.alerts, cluster.cluster),
    "Upkeep and other processes": (
        *(backups.backup, backups.restore, agent.agent, gateway.gateway, mcp.mcp, completion.completion),
    ),
}
_INSTEAD = {
    word: ours
    for ours, words in {
        "up": "start init",
        "run": "submit launch srun sbatch",
        "apply -f FILE": "create deploy serve",
        "ps": "list ls get jobs queue squeue",
        "show": "describe inspect",
        "stop": "cancel kill delete rm scancel",
        "usage": "report cost sacct",
        "--help": "help",
        "--version": "version",
    }.items()
    for word in words.split()
}


class _App(Commands):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(
    cls=_App,
    sections=_SECTIONS,
    instead=_INSTEAD,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, message="gpupool %(version)s")
@_pool_option
@click.pass_context
def app(context: click.Context) -> None:
    """Run training and inference together on one prioritized pool of GPUs."""
    if context.invoked_subcommand in _OF_THIS_MACHINE:
        if context.meta.get("pool", "local") != "local":
            raise InvalidInput(f"`{context.invoked_subcommand}` acts on this machine. Leave --pool out")
        # A saved login must never make `down` stop somebody's production.
        os.environ.pop("GPUPOOL_POOL", None)
        os.environ["GPUPOOL_HOME"] = str(Home.from_environment().root)


for _name, _command in app.commands.items():
    if _name not in (*_OF_THIS_MACHINE, "cluster", "login", "logout", "completion"):
        for _inner in _command.commands.values() if isinstance(_command, click.Group) else [_command]:
            _pool_option(_inner)


def main() -> None:
    # By default, collecting takes a fifth of the time that `up` spends on imports.
    gc.set_threshold(50_000)
    if "_GPUPOOL_COMPLETE" in os.environ:
        completion.offer_names(app)
    # Python has none when it is started with `>&-`.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 - for as long as the process lives
    # A log may hold any character, whatever the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="gpupool")
        finally:
            sys.stdout.flush()
            gc.freeze()  # or the exit walks every object once more
    except PoolError as error:
        print(f"error: {error.message}", file=sys.stderr)
        sys.exit(error.exit_status)
    except ModuleNotFoundError as error:
        cure = "In a built cluster, run it on its head. Elsewhere, install gpupool again"
        sys.exit(f"error: this command needs the library {error.name}. {cure}")
    except OSError as error:
        # Or Python would complain again of what stdout did not take, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            where = f"{error.filename}: " if error.filename else ""
            print(f"error: {where}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
