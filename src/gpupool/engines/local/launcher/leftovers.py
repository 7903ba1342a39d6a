"""What a runner leaves behind when it is killed: finding it, killing it, and knowing when it is gone."""

import os
import pwd
import signal
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from gpupool.engines.local.launcher import cgroups
from gpupool.engines.local.launcher.accounts import named_account
from gpupool.engines.local.launcher.children import fork
from gpupool.engines.local.launcher.record import RunRecord
from gpupool.engines.local.launcher.spawn import MARKER_VARIABLE
from gpupool.runner.processes import Process, all_processes, send_signal, with_descendants

# An orphan that has resisted SIGKILL for this long belongs to an earlier task, and holds up no other.
_STUCK_AFTER_S = 2.0


@dataclass(slots=True)
class Remains:
    """A task whose runner is gone."""

    run: RunRecord
    rank: int
    is_adopted: bool
    unseen_end_ms: int | None = None
    """When it was last alive, if no launcher saw it go and nothing of it was found since."""
    problem: str = ""
    needs_removal: bool = False
    """It had a container, which its runner may not have removed."""
    remover_pid: int | None = None
    gone_at: float = field(default_factory=time.monotonic)
    found: set[tuple[int, int]] = field(default_factory=set)


class Sweeper:
    def __init__(self) -> None:
        self._orphans_since: dict[tuple[int, int], float] = {}

    def sweep(self, remains: list[Remains], known_children: Collection[int]) -> list[Remains]:
        """Kill what is left of these tasks, and return those of which nothing is."""
        processes = all_processes()
        self._kill_orphans(processes, known_children)
        cleared = []
        for task in remains:
            cgroup = task.run.cgroup(task.rank)
            if cgroup:
                is_clear = cgroups.try_to_remove(cgroup)
            elif task.is_adopted:
                is_clear = not _kill_marked(task, processes)
            else:
                is_clear = all(at < task.gone_at - _STUCK_AFTER_S for at in self._orphans_since.values())
            if task.run.has_container:
                # A daemon's container is in no cgroup of the task's, and is nobody's orphan.
                is_clear = not _kill_marked(task, processes) and is_clear
            if is_clear:
                cleared.append(task)
            else:
                task.unseen_end_ms = None
        return cleared

    def _kill_orphans(self, processes: list[Process], known_children: Collection[int]) -> None:
        own_pid, now = os.getpid(), time.monotonic()
        # Dead ones count until they are reaped: they may have forked since /proc was listed.
        roots = [each for each in processes if each.parent == own_pid and each.pid not in known_children]
        self._orphans_since = {
            orphan.identity: self._orphans_since.get(orphan.identity, now)
            for orphan in with_descendants(roots, processes)
        }
        for identity in self._orphans_since:
            send_signal(identity, signal.SIGKILL)


def remove_containers(uid: int | None) -> int:
    """Has a child remove, as that user, the containers whose runners are gone. Returns its pid."""

    def remove() -> None:
        from gpupool.runner.containers.scratch import clear_abandoned

        if uid is not None and uid != os.geteuid():
            named_account(pwd.getpwuid(uid).pw_name).become()
        os.chdir("/")
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        clear_abandoned()

    return fork(remove)


def _kill_marked(task: Remains, processes: list[Process]) -> bool:
    """An adopted runner's orphans went to init, so they are known only by their marker and their session."""
    runner = task.run.tasks[task.rank]
    marker = f"{MARKER_VARIABLE}={task.run.marker(task.rank)}".encode()
    younger = [each for each in processes if each.start_ticks >= runner.start_ticks and not each.is_dead]
    # A dying process loses its environment before it lets go of its GPU, so those once found are kept.
    roots = [each for each in younger if each.identity in task.found or _carries(each, marker, task.run.uid)]
    # After a time with nobody watching, the runner's pid may have come to name a stranger's session.
    has_just_gone = task.unseen_end_ms is None and time.monotonic() - task.gone_at < _STUCK_AFTER_S
    if has_just_gone or any(each.session == runner.pid for each in roots):
        roots += [each for each in younger if each.session == runner.pid]
    task.found = {each.identity for each in with_descendants(roots, younger)}
    for identity in task.found:
        send_signal(identity, signal.SIGKILL)
    return bool(task.found)


def _carries(process: Process, marker: bytes, uid: int | None) -> bool:
    folder = Path("/proc", str(process.pid))
    try:
        return folder.stat().st_uid == uid and marker in (folder / "environ").read_bytes().split(b"\0")
    except OSError:
        return False
