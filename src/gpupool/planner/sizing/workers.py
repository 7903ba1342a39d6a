"""Runs replays on all cores, where there are enough of them to be worth starting processes."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Self

from gpupool.domain.errors import PoolError
from gpupool.planner.replay.scenario import Scenario
from gpupool.planner.sizing.finding import Finding, Target, try_size

MAX_PROCESSES = 8
"""Each holds a copy of all the jobs."""
_WORTH_A_PROCESS = 10_000
"""Happenings in all scenarios."""

_held: list[Scenario] = []


def weight_of(scenario: Scenario) -> int:
    return 1 + len(scenario.jobs.asks) + sum(len(service.loads) for service in scenario.services)


class Workers:
    """Any thread may ask. `on_replay` hears which scenario has been replayed once more."""

    def __init__(self, scenarios: Sequence[Scenario], on_replay: Callable[[int], None]) -> None:
        self._on_replay, self._files = on_replay, ExitStack()
        self.count = min(len(os.sched_getaffinity(0)), MAX_PROCESSES)
        self._executor: Executor
        self._try: Callable[[int, Target, int, bool], Finding | None]
        if self.count > 1 and sum(map(weight_of, scenarios)) >= _WORTH_A_PROCESS:
            # Polars has threads running, so forking is not safe.
            context = multiprocessing.get_context("spawn")
            # As an argument they would fill a pipe, and a worker that died before reading it would hang us.
            saved = self._files.enter_context(open(os.memfd_create("scenarios"), "wb"))  # noqa: SIM115
            pickle.dump(scenarios, saved)
            saved.flush()
            path = f"/proc/{os.getpid()}/fd/{saved.fileno()}"
            self._executor = ProcessPoolExecutor(self.count, context, _settle_in, (path,))
            self._try = _try_held
        else:
            self._executor, self._try = ThreadPoolExecutor(1), partial(_try, scenarios)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Also after Ctrl-C: Python's exit would wait too, and can trip over an executor that is closing.
        self._executor.shutdown(wait=True, cancel_futures=True)
        self._files.close()

    def try_sizes(
        self, scenario: int, target: Target, sizes: Sequence[int], gives_up: bool
    ) -> list[Finding | None]:
        findings = []
        try:
            with _interrupts_held():
                futures = [self._executor.submit(self._try, scenario, target, one, gives_up) for one in sizes]
            for future in futures:
                findings.append(future.result())
                self._on_replay(scenario)
        except BrokenExecutor:
            raise PoolError(
                "a replay's process was killed, perhaps for lack of memory. Plan a shorter period with "
                "--from and --to, or use --method peak"
            ) from None
        return findings


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker that starts now inherits this, and so prints no traceback for a Ctrl-C during its imports."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _try(
    scenarios: Sequence[Scenario], scenario: int, target: Target, nodes: int, gives_up: bool
) -> Finding | None:
    return try_size(scenarios[scenario], target, nodes, gives_up)


def _try_held(scenario: int, target: Target, nodes: int, gives_up: bool) -> Finding | None:
    gc.collect()
    return _try(_held, scenario, target, nodes, gives_up)


def _settle_in(path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    try:
        with open(path, "rb") as saved:
            _held.extend(pickle.load(saved))
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        # The plan has ended already.
        os._exit(1)
    # A replay makes no cycles but its own state, which is collected before the next.
    gc.freeze()
    gc.disable()


def _leave_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
