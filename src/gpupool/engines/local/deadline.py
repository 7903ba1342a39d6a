"""Runs a program that may never end. Inside a hung driver even SIGKILL does nothing."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_MOST_BYTES = 2**20


class Ending(NamedTuple):
    status: int | None
    """None if it ran out of time."""
    lines: list[str]
    """The first mebibyte of its output and errors."""
    child: "subprocess.Popen[bytes]"
    """Which may have outlived its deadline."""


def run_within(command: Sequence[str], timeout_s: float) -> Ending:
    # A pipe would have to be waited for, if the program left a child behind.
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
        status = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = child.wait(timeout_s)
        finally:
            if status is None:
                os.killpg(child.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)
        text = os.pread(output.fileno(), _MOST_BYTES, 0).decode(errors="replace")
    return Ending(status, [line.strip() for line in text.splitlines() if line.strip()], child)
