"""How work ended, in the form of a batch script's end, so that Slurm's ExitCode alone tells it.

An outcome is the command's status, or minus the signal that the script dies of.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Mapping
    from typing import NoReturn
else:
    import _signal as signal

STOPPED = -signal.SIGTERM
TIMED_OUT = -signal.SIGALRM
LOST = -signal.SIGKILL
STILL_SEALED = -signal.SIGVTALRM
"""No agent opened its secrets, so none may be there to tell of it. Nobody else sends this signal."""
UNDECIDED = -signal.SIGPROF
"""Slurm started it a second time, and the first start has left no outcome so far."""


def outcome_of(status: Mapping[str, int | str]) -> int:
    if status.get("lost"):
        return STILL_SEALED if status.get("still_sealed") else LOST
    if "signalled_ms" in status:
        return TIMED_OUT if status.get("timed_out") else STOPPED
    return int(status.get("exit_code", LOST))


def exit_with(outcome: int) -> NoReturn:
    if outcome < 0:
        if outcome != LOST:
            signal.signal(-outcome, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.kill(os.getpid(), -outcome)
    os._exit(outcome)
