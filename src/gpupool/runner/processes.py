"""The machine's processes, as /proc shows them."""

from __future__ import annotations

import os


class Process:
    __slots__ = ("group", "is_dead", "parent", "pid", "session", "start_ticks")

    def __init__(self, pid: int, stat: bytes) -> None:
        # The command's name comes before these fields, and may itself hold spaces and brackets.
        fields = stat[stat.rindex(b")") + 2 :].split()
        self.pid = pid
        self.parent = int(fields[1])
        self.group = int(fields[2])
        self.session = int(fields[3])
        self.start_ticks = int(fields[19])
        # A main thread that has exited reads as a zombie while the other threads run on.
        self.is_dead = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1

    @property
    def identity(self) -> tuple[int, int]:
        """Unlike a pid, this is not used twice in one boot."""
        return self.pid, self.start_ticks


def read_process(pid: int) -> Process | None:
    try:
        fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            return Process(pid, os.read(fd, 2048))
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError, PermissionError, ValueError):
        return None


def all_processes() -> list[Process]:
    found = (read_process(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


def with_descendants(roots: list[Process], processes: list[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    family = list(roots)
    for process in family:
        family.extend(children.pop(process.pid, ()))
    return list({process.pid: process for process in family}.values())


def own_descendants() -> list[Process]:
    processes, own_pid = all_processes(), os.getpid()
    return with_descendants([process for process in processes if process.parent == own_pid], processes)


def send_signal(identity: tuple[int, int], number: int) -> None:
    """Does nothing if the process is gone, or if its pid has passed to another."""
    process = read_process(identity[0])
    if process and process.identity == identity:
        try:
            os.kill(process.pid, number)
        except (ProcessLookupError, PermissionError):
            return


def signal_group(group: int, number: int) -> None:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return
