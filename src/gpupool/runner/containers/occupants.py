"""The processes inside a container, signalled from outside by the rules that hold for a plain command."""

import contextlib
import os
import signal

from gpupool.runner.environment import MARKER_VARIABLE
from gpupool.runner.processes import (
    Process,
    all_processes,
    own_descendants,
    read_process,
    send_signal,
    with_descendants,
)


class Occupants:
    """Without an init, they are all of the runner's descendants."""

    def __init__(self, init: Process | None, main: Process) -> None:
        self._init = init
        self._main = main
        self._parent_pid = init.pid if init else os.getpid()
        self._terminated: set[tuple[int, int]] = set()
        self._has_terminated = False
        self._main_exit_code: int | None = None

    def alive(self) -> list[Process]:
        if self._init and not _lives(self._init):
            return []
        processes = all_processes()
        children = [process for process in processes if process.parent == self._parent_pid]
        return [process for process in with_descendants(children, processes) if not process.is_dead]

    @property
    def main_pid(self) -> int:
        return self._main.pid

    @property
    def has_main(self) -> bool:
        return _lives(self._main)

    def terminate(self) -> None:
        """The command's group at the first call, and other groups' orphans at any. Each gets one SIGTERM."""
        is_first, self._has_terminated = not self._has_terminated, True
        if is_first:
            # An init leaves with the command, and the kernel then kills those that are still saving.
            self._signal_init(signal.SIGSTOP)
        family, group = self.alive(), (read_process(self._main.pid) or self._main).group
        due = [process for process in family if is_first and process.group == group]
        for orphan in family:
            is_new = orphan.group != group and orphan.identity not in self._terminated
            if orphan.parent == self._parent_pid and is_new:
                due += [one for one in with_descendants([orphan], family) if one.group == orphan.group]
        # One by one, since Apptainer's own processes are in the command's group.
        for process in due:
            if process.identity not in self._terminated:
                self._terminated.add(process.identity)
                send_signal(process.identity, signal.SIGTERM)
                send_signal(process.identity, signal.SIGCONT)

    def kill(self) -> None:
        """All but the init, which is left to report how the command ended."""
        for process in self.alive():
            send_signal(process.identity, signal.SIGKILL)

    def let_init_go_on(self) -> None:
        main = read_process(self._main.pid)
        if main and main.identity == self._main.identity and (stat := _proc_file(main.pid, "stat")):
            status = int(stat.split()[-1])  # as `wait` would give it
            is_killed = os.WIFSIGNALED(status)
            self._main_exit_code = 128 + os.WTERMSIG(status) if is_killed else os.WEXITSTATUS(status)
        self._signal_init(signal.SIGCONT)

    def exit_code(self, reported: int) -> int:
        """Apptainer's init, once woken, may report that signal in place of the command's status."""
        is_wakeup = reported == 128 + signal.SIGCONT
        return self._main_exit_code if is_wakeup and self._main_exit_code is not None else reported

    def kill_init(self) -> bool:
        """Whether there still was one. An init is the last of its namespace to die."""
        self._signal_init(signal.SIGKILL)
        return self._init is not None and _lives(self._init)

    def _signal_init(self, number: int) -> None:
        if self._init:
            send_signal(self._init.identity, number)


def find_occupants(client: Process, daemons_marker: str | None) -> Occupants | None:
    """None until an init has started the command. A daemon's container is known by the task's marker."""
    processes = own_descendants() if daemons_marker is None else all_processes()
    processes = [process for process in processes if process.start_ticks >= client.start_ticks]
    for init in processes:
        children = [process for process in processes if process.parent == init.pid]
        if not children or not _is_init(init) or (daemons_marker and not _carries(init, daemons_marker)):
            continue
        main = min(children, key=lambda process: (process.start_ticks, process.pid))
        # Until the child has become the command, it is a copy of the init.
        if _proc_file(main.pid, "cmdline") not in (b"", _proc_file(init.pid, "cmdline")):
            return Occupants(init, main)
    return None


def _is_init(process: Process) -> bool:
    numbers = _proc_file(process.pid, "status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return len(numbers) > 1 and numbers[-1] == b"1"


def _carries(process: Process, marker: str) -> bool:
    return f"{MARKER_VARIABLE}={marker}".encode() in _proc_file(process.pid, "environ").split(b"\0")


def _lives(process: Process) -> bool:
    now = read_process(process.pid)
    return now is not None and now.identity == process.identity and not now.is_dead


def _proc_file(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""
