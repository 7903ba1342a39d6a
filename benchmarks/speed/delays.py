"""One sample of each delay, in seconds. A job's side of it is read from the clock by the job itself."""

import subprocess
import sys
import time
from pathlib import Path

from tests.support.live_pool import BIN, LivePool
from tests.support.waiting import eventually

_PRINT_TIME = "exec date +%s.%N"


def start_by_command(pool: LivePool) -> float:
    before = time.time()
    return float(pool.gpupool("run", "--", "date", "+%s.%N").stdout) - before


def start_by_client(pool: LivePool) -> float:
    before = time.time()
    job = pool.client.submit({"command": f"{_PRINT_TIME} > started", "workdir": str(pool.folder)})
    started = _take_time(pool.folder / "started")
    pool.client.wait(job.id, timeout_s=30)
    return started - before


def handover(pool: LivePool) -> float:
    """Both jobs need the whole of a one-node pool, so the second can start only by evicting the first."""
    whole_pool = {"gpus": pool.client.status().gpus, "workdir": str(pool.folder)}
    waiting = f"sleep 600 & trap '{_PRINT_TIME} > exited' TERM; ({_PRINT_TIME} > ready); wait"
    pool.client.submit({**whole_pool, "priority": "low", "on_eviction": "stop", "command": waiting})
    _take_time(pool.folder / "ready")
    newcomer = pool.client.submit({**whole_pool, "priority": "high", "command": f"{_PRINT_TIME} > started"})
    delay = _take_time(pool.folder / "started") - _take_time(pool.folder / "exited")
    pool.client.wait(newcomer.id, timeout_s=30)
    return delay


def print_help() -> float:
    return _time_to_exit([str(BIN / "gpupool"), "--help"])


def bare_python() -> float:
    return _time_to_exit([sys.executable, "-c", "pass"])


def _time_to_exit(command: list[str]) -> float:
    before = time.perf_counter()
    # With no timeout, since `subprocess` would then poll for the exit in steps of up to 50 ms.
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - before


def _take_time(file: Path) -> float:
    """Through a file, because polling the API would slow what is being measured."""
    text = eventually(lambda: file.exists() and file.read_text(), f"a job to write {file.name}")
    file.unlink()
    return float(text)
