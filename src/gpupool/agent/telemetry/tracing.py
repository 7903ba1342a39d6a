"""Where each process on a GPU comes from. One that cannot be followed is unknown, and never a stranger."""

import os
import pwd
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gpupool.domain.wire.readings import GpuProcess
from gpupool.runner.processes import Process, read_process

_HOST_PID_NAMESPACE = "pid:[4026531836]"
"""The kernel gives the first one this number."""
_LOOK_AGAIN_S = 10.0
_DEEPEST = 1000


class Origin(NamedTuple):
    """With neither id, it is certainly not the pool's or the cluster's."""

    run_id: str | None = None
    engine_job_id: str | None = None


Origins = Callable[[Sequence[Process]], Origin | None]
"""Takes a process and then its ancestors, as far as they can be seen. None if it cannot tell."""


class _Verdict(NamedTuple):
    process: GpuProcess
    until_s: float


class Tracer:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._is_on_host = _is_on_host()
        self._earlier: dict[tuple[int, int], _Verdict] = {}
        self._verdicts: dict[tuple[int, int], _Verdict] = {}

    def begin_sample(self) -> None:
        self._earlier, self._verdicts = self._verdicts, {}

    def trace(self, pid: int, memory_bytes: int | None) -> GpuProcess:
        if (process := read_process(pid)) is None:
            return GpuProcess(pid=pid, memory_bytes=memory_bytes)
        verdict = self._verdicts.get(process.identity) or self._earlier.get(process.identity)
        if verdict is None or time.monotonic() >= verdict.until_s:
            verdict = self._judge(process)
        self._verdicts[process.identity] = verdict
        return replace(verdict.process, memory_bytes=memory_bytes)

    def _judge(self, process: Process) -> _Verdict:
        found, origin = GpuProcess(pid=process.pid), None
        with suppress(OSError):
            name = "".join(
                char if char.isprintable() else "?" for char in proc_text(process.pid, "comm")[:-1]
            )
            found = replace(found, name=name, unix_user=_user_name(real_uid(process.pid)))
            family = _with_ancestors(process)
            told = self._origins(family)
            origin = told if told and (any(told) or self._can_be_stranger(family)) else None
        if origin:
            found = replace(found, is_traced=True, run_id=origin.run_id, engine_job_id=origin.engine_job_id)
        # A run's process stays that run's, also once it is orphaned.
        return _Verdict(found, float("inf") if origin and any(origin) else time.monotonic() + _LOOK_AGAIN_S)

    def _can_be_stranger(self, family: Sequence[Process]) -> bool:
        pid = family[0].pid
        # In a container, the driver's number for a process may be that of another one here.
        is_the_one = self._is_on_host or any(re.search(r"/dev/nvidia\d+$", path) for path in open_files(pid))
        # A run may have asked a container's daemon to start it.
        is_in_container = len(_status(pid, "NSpid")) > 1
        is_ending = not proc_text(pid, "cmdline")
        return is_the_one and family[-1].parent <= 1 and not is_in_container and not is_ending


def proc_text(pid: int, name: str) -> str:
    return Path(f"/proc/{pid}/{name}").read_bytes().decode(errors="replace")


def real_uid(pid: int) -> int:
    return int(_status(pid, "Uid")[0])


def cgroups_of(pid: int) -> list[str]:
    return [line.split(":", 2)[-1] for line in proc_text(pid, "cgroup").splitlines()]


def open_files(pid: int) -> list[str]:
    paths = []
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            paths.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return paths


def _status(pid: int, key: str) -> list[str]:
    return proc_text(pid, "status").partition(f"\n{key}:")[2].partition("\n")[0].split()


def _with_ancestors(process: Process) -> list[Process]:
    family = [process]
    while family[-1].parent > 1 and len(family) < _DEEPEST:
        parent = read_process(family[-1].parent)
        if parent is None or parent.start_ticks > family[-1].start_ticks:
            break
        family.append(parent)
    return family


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name.encode(errors="replace").decode()[:255]
    except KeyError:
        return str(uid)


def _is_on_host() -> bool:
    try:
        return os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE
    except OSError:
        return False
