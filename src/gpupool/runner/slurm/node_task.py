"""A run's task on this node, from its files and ports to the agent's taking its result."""

from __future__ import annotations

import _socket
import os
import pwd
import time

from gpupool.runner import environment
from gpupool.runner.command import CANNOT_RUN
from gpupool.runner.log import KEEP_BYTES, Log
from gpupool.runner.ports import bind_port, claim_until_exit, pick_port
from gpupool.runner.slurm import allocation, mailbox, success
from gpupool.runner.slurm.files import open_spool
from gpupool.runner.slurm.outcome import outcome_of
from gpupool.runner.slurm.unsealing import Unsealing
from gpupool.runner.slurm_spool import LOG_SUFFIX
from gpupool.runner.spool import Spool
from gpupool.runner.task import Task, create_folders, new_task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
    from gpupool.runner.slurm.work import Secrets, Work
    from gpupool.runner.spec import DoorSpec, ReplicaSpec, TaskSpec

_AGENT_PATIENCE_S = 2.0
_AGENT_POLL_S = 0.005
_SIGTERM_FOLLOWS_WITHIN_S = 0.5


class NodeTask:
    """`on_end` gets the outcome, and whether the agent took the result."""

    def __init__(self, loop: Loop, work: Work, rank: int, on_end: Callable[[int, bool], None]) -> None:
        self._loop = loop
        self._work = work
        self._rank = rank
        self._on_end = on_end
        self._task: Task | None = None
        self._unsealing: Unsealing | None = None
        self._is_stopped_early = False
        self._spool_fd: int | None = None
        self._spool = Spool(os.open(os.devnull, os.O_WRONLY))
        self._agent_timer = loop.timer(self._await_agent)
        self._agent_deadline = 0.0
        self._sigterm_timer = loop.timer(self.reap)

    @property
    def exited_ms(self) -> int:
        """0 if the command never ran."""
        return int(self._spool.status.get("exited_ms", 0))

    @property
    def can_start(self) -> bool:
        return self._secrets() is not None and not allocation.gpu_shortage(self._work["gpus"])

    def prepare(self, on_prepared: Callable[[], None]) -> None:
        """Gets its secrets, if it has any. `start` comes after `on_prepared`, and tells of any problem."""
        if (sealed := self._work.get("sealed")) and not self._is_stopped_early:
            self._unsealing = Unsealing(self._loop, self._work["run_id"], sealed, on_prepared)
        else:
            on_prepared()

    def start(self, stem: str, master_address: str, master_port: int) -> None:
        self._spool_fd = open_spool(stem)
        if self._spool_fd is not None:
            self._spool = Spool(self._spool_fd)
        self._spool.status["gpus"] = allocation.gpu_indices()
        log = None
        try:
            spec = self._spec(stem if self._spool_fd is not None else "", master_address, master_port)
            if self._spool_fd is None:
                os.makedirs(os.path.dirname(spec["log_path"]), 0o700, exist_ok=True)
            log = Log(spec["log_path"], KEEP_BYTES)
            create_folders(spec)
            spec["door"] = self._door()
        except OSError as error:
            action = f"create {error.filename}" if error.filename else "start"
            self._give_up(log, f"cannot {action}: {error.strerror}", exit_code=CANNOT_RUN)
            return
        if self._work["nodes"] == 1 and success.has_succeeded(self._work):
            self._give_up(log, "an earlier run has succeeded, so the command is not run again", exit_code=0)
            return
        if shortage := allocation.gpu_shortage(self._work["gpus"]):
            self._give_up(log, shortage, lost=True)
            return
        if self._unsealing and (problem := self._unsealing.problem):
            if self._unsealing.is_refused:
                self._give_up(log, problem, exit_code=CANNOT_RUN)
            else:
                self._give_up(log, problem, lost=True, still_sealed=True)
            return
        self._task = new_task(self._loop, spec, self._spool, log, self._on_finished)
        if self._is_stopped_early:
            self._task.stop()
        self._task.start()

    def reap(self) -> None:
        if self._task and not self._sigterm_timer.is_set:
            self._task.reap()

    def stop(self) -> None:
        if task := self._begin_stop():
            task.stop()

    def kill(self) -> None:
        if task := self._begin_stop():
            task.kill()

    def on_sigcont(self) -> None:
        """Slurm's SIGTERM comes next, and may reach the command first. Its exit then is no result."""
        self._sigterm_timer.set(_SIGTERM_FOLLOWS_WITHIN_S)

    def on_sigterm(self) -> None:
        self._sigterm_timer.cancel()
        if task := self._begin_stop():
            task.stop_after_shared_signal()

    def _begin_stop(self) -> Task | None:
        self._is_stopped_early = True
        if self._unsealing:
            self._unsealing.call_off()
        return self._task

    def _secrets(self) -> Secrets | None:
        """None while they are sealed. The command is then never started."""
        if self._work.get("sealed"):
            return self._unsealing.secrets if self._unsealing else None
        service = self._work["service"]
        return {"env": {}, "service_secret": service["secret"] if service else ""}

    def _spec(self, stem: str, master_address: str, master_port: int) -> TaskSpec:
        work, rank, secrets = self._work, self._rank, self._secrets()
        name, home, shell = _account()
        folder = os.path.join(home, ".gpupool", work["workload_id"])
        workdir, checkpoint_dir = work["workdir"] or home, os.path.join(folder, "checkpoints")
        uploads_id = work.get("uploads_id")
        uploads_dir = os.path.join(home, ".gpupool", uploads_id, "uploads") if uploads_id else None
        marker = os.environ.get(environment.MARKER_VARIABLE) or os.urandom(12).hex()
        is_master_here = rank == 0 or master_address == environment.LOOPBACK
        env = {
            **environment.account_variables(name, home, shell),
            **work["env"],
            **(secrets["env"] if secrets else {}),
            **allocation.inherited("SLURM_JOB_ID", "SLURM_CONF"),
            **environment.node_variables(allocation.node(), rank, allocation.visible_gpus()),
            **environment.master_variables(master_address, master_port, is_master_here),
            **environment.task_variables(workdir, checkpoint_dir, uploads_dir, marker),
        }
        if env.get(environment.SHARES_VARIABLE) == "":
            env[environment.SHARES_VARIABLE] = allocation.share()
        if replica := self._replica(secrets["service_secret"]) if secrets else None:
            env["PORT"] = str(replica["port"])
        return {
            "command": work["command"],
            "workdir": workdir,
            "env": env,
            "log_path": (stem or os.path.join(folder, f"{work['run_id']}.{rank}")) + LOG_SUFFIX,
            "log_keep_bytes": KEEP_BYTES,
            "checkpoint_dir": checkpoint_dir,
            "grace_ms": work["grace_ms"],
            "time_limit_ms": work["time_limit_ms"],
            "replica": replica,
            "spool_fd": -1 if self._spool_fd is None else self._spool_fd,
            "is_subreaper": False,
            "container": work.get("container"),
            "uploads_dir": uploads_dir,
        }

    def _door(self) -> DoorSpec | None:
        if (key := self._work.get("door_key")) is None:
            return None
        listener = _socket.socket(_socket.AF_UNIX)
        listener.bind(mailbox.new_address(mailbox.door_prefix(self._work["run_id"], self._rank)))
        listener.listen()
        return {"fd": listener.detach(), "key": key}

    def _replica(self, secret: str) -> ReplicaSpec | None:
        # The first node of a replica is the one that serves.
        if self._rank != 0 or not (service := self._work["service"]):
            return None
        is_everywhere = self._work["listens_everywhere"]
        port = pick_port(claim_until_exit)
        lifeline_port, fd = bind_port("" if is_everywhere else environment.LOOPBACK, claim_until_exit)
        lifeline = _socket.socket(fileno=fd)
        lifeline.listen()
        self._spool.status.update(port=port, lifeline_port=lifeline_port)
        return {
            **service,
            "secret": secret,
            "port": port,
            "lifeline_fd": lifeline.detach(),
            "listens_everywhere": is_everywhere,
        }

    def _give_up(self, log: Log | None, problem: str, **result: int) -> None:
        if log:
            log.note(problem)
        self._spool.finish(problem=problem, **result)
        self._on_finished()

    def _on_finished(self) -> None:
        if self._work["nodes"] == 1:
            success.note_outcome(self._work, outcome_of(self._spool.status))
        self._agent_deadline = time.monotonic() + _AGENT_PATIENCE_S
        self._agent_timer.set(0)

    def _await_agent(self) -> None:
        is_taken = self._spool_fd is not None and os.fstat(self._spool_fd).st_nlink == 0
        if is_taken or self._spool_fd is None or time.monotonic() >= self._agent_deadline:
            self._on_end(outcome_of(self._spool.status), is_taken)
        else:
            self._agent_timer.set(_AGENT_POLL_S)


def _account() -> tuple[str, str, str]:
    try:
        entry = pwd.getpwuid(os.geteuid())
    except KeyError:
        raise OSError(0, f"the node {allocation.node()} has no Unix user {os.geteuid()}") from None
    return entry.pw_name, entry.pw_dir, entry.pw_shell or "/bin/sh"
