"""Starting one task's runner, as its user."""

import contextlib
import marshal
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.accounts import Account
from gpupool.engines.local.launcher.children import fork
from gpupool.engines.local.launcher.messages import StartRequest
from gpupool.engines.local.launcher.record import RunRecord

# Importing the runner here also compiles it, which its users may have no right to do.
from gpupool.runner import environment, log, replica, visit  # noqa: F401
from gpupool.runner.command import CANNOT_RUN
from gpupool.runner.spec import ReplicaSpec, TaskSpec
from gpupool.runner.spool import Spool
from gpupool.runner.syscalls import become_subreaper

MARKER_VARIABLE = environment.MARKER_VARIABLE
ISOLATED_PYTHON = (sys.executable, "-I", "-S", "-X", "utf8")
RUNNER_SCRIPT = str(Path(replica.__file__).with_name("__main__.py"))

# Read before the launcher raises its own.
_OPEN_FILES_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)


def interpreter_environment() -> dict[str, str]:
    """All that the launcher and the runners keep: some builds of Python cannot start without it."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


def task_spec(
    request: StartRequest,
    record: RunRecord,
    rank: int,
    account: Account,
    folder: Path,
    uploads_dir: str | None,
    spool_fd: int,
    door_fd: int,
    lifeline_fd: int | None,
) -> TaskSpec:
    workdir = request["workdir"] or account.home
    checkpoint_dir = str(folder / names.CHECKPOINT_FOLDER)
    env = {
        **environment.account_variables(account.name, account.home, account.shell),
        **request["env"],
        **request["tasks"][rank]["env"],
        **environment.master_variables(environment.LOOPBACK, record.ports["master"], is_here=True),
        **environment.task_variables(workdir, checkpoint_dir, uploads_dir, record.marker(rank)),
    }
    replica_spec: ReplicaSpec | None = None
    if request["service"] and lifeline_fd is not None:
        replica_spec = {
            **request["service"],
            "port": record.ports["service"],
            "lifeline_fd": lifeline_fd,
            "listens_everywhere": False,
        }
        env["PORT"] = str(record.ports["service"])
    if container := request.get("container"):
        container = {**container, "gpu_uuids": request["tasks"][rank]["gpu_uuids"]}
    return TaskSpec(
        command=request["command"],
        workdir=workdir,
        env=env,
        log_path=str(folder / names.log_name(record.run_id, rank)),
        log_keep_bytes=log.KEEP_BYTES,
        checkpoint_dir=checkpoint_dir,
        grace_ms=request["grace_ms"],
        time_limit_ms=request["time_limit_ms"],
        replica=replica_spec,
        spool_fd=spool_fd,
        is_subreaper=True,
        container=container,
        door={"fd": door_fd, "key": None},
        uploads_dir=uploads_dir,
    )


@contextlib.contextmanager
def held_runner(spec: TaskSpec, account: Account, label: str) -> Iterator[int]:
    """Gives the pid of a process that becomes the runner only if the block succeeds.

    So a launcher that dies before it has recorded the pid leaves no work that nobody knows of.
    """
    with contextlib.ExitStack() as stack:
        spec_file = stack.enter_context(open(os.memfd_create("gpupool-spec"), "w+b"))
        marshal.dump(dict[str, Any](spec), spec_file)
        spec_file.seek(0)
        gate_reader, gate_writer = os.pipe()
        stack.callback(os.close, gate_reader)
        stack.callback(os.close, gate_writer)
        passed_fds = [spec_file.fileno(), spec["spool_fd"]]
        if door := spec.get("door"):
            passed_fds.append(door["fd"])
        if spec["replica"]:
            passed_fds.append(spec["replica"]["lifeline_fd"])

        def wait_then_run() -> None:
            if os.read(gate_reader, 1):
                for fd in passed_fds:
                    os.set_inheritable(fd, True)
                _become_runner(account, [label, str(spec_file.fileno())], Spool(spec["spool_fd"]))

        yield fork(wait_then_run, [gate_reader, *passed_fds])
        os.write(gate_writer, b"\n")


def _become_runner(account: Account, arguments: list[str], spool: Spool) -> None:
    try:
        os.setsid()
        become_subreaper()
        resource.setrlimit(resource.RLIMIT_NOFILE, _OPEN_FILES_LIMIT)
        null_fd = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(null_fd, fd)
        account.become()
        # A Python that cannot read these would only exit, with nobody to tell why.
        for path in (RUNNER_SCRIPT, os.__file__):
            os.close(os.open(path, os.O_RDONLY))
        os.execve(sys.executable, [*ISOLATED_PYTHON, RUNNER_SCRIPT, *arguments], interpreter_environment())
    except OSError as error:
        problem = f"{account.name} cannot start gpupool's runner: {error.strerror}"
        if error.filename:
            problem += f": {error.filename}. Install gpupool and its Python where every user can read them."
        spool.update(exit_code=CANNOT_RUN, problem=problem, finished=True)
