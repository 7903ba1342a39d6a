"""Runs a stage's programs side by side, under one deadline. None is left behind, or waited for for ever."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from gpupool.domain.units import format_duration

_MOST_BYTES = 4 * 2**20
_TIDY_S = 3.0
"""dcgmi needs a moment to call off its test, which runs in DCGM's daemon."""
_LAST_WORDS_S = 5.0
_POLL_S = 0.02


class Program(NamedTuple):
    command: Sequence[str]
    env: Mapping[str, str] = {}
    stdin: str = os.devnull


class Ending(NamedTuple):
    output: str
    """The last 4 MiB, like `errors`."""
    errors: str
    status: int | None
    """None if it did not start, or had to be ended."""
    how: str
    """Completes a sentence that begins with the program's name."""

    def explained(self, name: str) -> str:
        lines = self.errors.strip().splitlines() or self.output.strip().splitlines()
        return f"{name} {self.how}{f': {lines[-1].strip()[:300]}' if lines else ''}"


def run_one(program: Program, timeout_s: float) -> Ending:
    return run_all([program], timeout_s)[0]


def run_all(programs: Sequence[Program], timeout_s: float, as_gang: bool = False) -> list[Ending]:
    """In a gang, the rest cannot finish once one has failed."""
    with ExitStack() as stack:
        # Pipes would have to be waited for, if a program left a child behind.
        files = [[stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)] for _ in programs]
        children: list[subprocess.Popen[bytes]] = []
        try:
            for program, (output, errors) in zip(programs, files, strict=True):
                children.append(_start(program, output, errors))
            cut_short = _wait(children, timeout_s, as_gang)
            statuses = [child.poll() for child in children]
        except OSError as error:
            return [Ending("", "", None, f"could not be started: {error.strerror}")] * len(programs)
        finally:
            _end(children)
        return [
            Ending(_tail(output), _tail(errors), status, cut_short if status is None else _how(status))
            for (output, errors), status in zip(files, statuses, strict=True)
        ]


def _start(program: Program, output: IO[bytes], errors: IO[bytes]) -> subprocess.Popen[bytes]:
    with open(program.stdin, "rb") as stdin:
        # In the user's own folder, a Python would import whatever lies there.
        return subprocess.Popen(
            program.command,
            stdin=stdin,
            stdout=output,
            stderr=errors,
            cwd="/",
            env={**os.environ, **program.env},
            process_group=0,
        )


def _wait(children: Sequence[subprocess.Popen[bytes]], timeout_s: float, as_gang: bool) -> str:
    """Returns why any are still running."""
    until_s, why = (
        time.monotonic() + timeout_s,
        f"did not end within {format_duration(int(timeout_s * 1000))}",
    )
    while None in (statuses := [child.poll() for child in children]) and time.monotonic() < until_s:
        if as_gang and any(statuses):
            until_s, why = min(until_s, time.monotonic() + _LAST_WORDS_S), "was ended, as another had failed"
        time.sleep(_POLL_S)
    return why


def _end(children: Sequence[subprocess.Popen[bytes]]) -> None:
    """Inside a hung driver even SIGKILL does nothing."""
    try:
        _signal(children, signal.SIGTERM)
        _wait(children, _TIDY_S, as_gang=False)
    finally:
        _signal(children, signal.SIGKILL)
    _wait(children, 1, as_gang=False)


def _signal(children: Sequence[subprocess.Popen[bytes]], number: int) -> None:
    for child in children:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)


def _how(status: int) -> str:
    return f"exited with {status}" if status >= 0 else f"died of signal {-status}"


def _tail(file: IO[bytes]) -> str:
    start = max(0, os.fstat(file.fileno()).st_size - _MOST_BYTES)
    return os.pread(file.fileno(), _MOST_BYTES, start).decode(errors="replace")
