"""Holds the listening socket and restarts the worker, so that a crash refuses no connection."""

import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

from gpupool.gateway.folder import GatewayFolder
from gpupool.home import write_private

# A worker that cannot start is tried this often, and no oftener.
MIN_START_INTERVAL_S = 1.0
DRAIN_SIGNAL = signal.SIGUSR1
"""Asks the gateway to end once its traffic has. SIGTERM ends it at once."""
_STOP_SIGNALS = {signal.SIGTERM, DRAIN_SIGNAL}
_AWAITED_SIGNALS = {*_STOP_SIGNALS, signal.SIGCHLD}
# Left to itself, glibc raises this after the first large body, and from then on keeps what bodies free.
_WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(128 << 10)}


def main(root: Path, host: str, listener: int, life_lock: int, change_lock: int, tls: list[str]) -> None:
    # The starter waits for the parent, and so is left with no child to reap.
    if os.fork():
        os._exit(0)
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED_SIGNALS)
    for signal_number in _AWAITED_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)

    with socket.socket(fileno=os.dup(listener)) as bound:
        record = {"pid": os.getpid(), "host": host, "port": bound.getsockname()[1], "tls": tls}
    write_private(GatewayFolder(root).record, json.dumps(record).encode())
    os.close(change_lock)

    # With the lock in both processes, either one alone still counts as a running gateway.
    os.set_inheritable(life_lock, True)
    os.set_inheritable(listener, True)
    _supervise([sys.executable, "-P", "-m", "gpupool.gateway.worker", str(root), str(listener), *tls])


def _supervise(command: list[str]) -> None:
    while True:
        next_start = time.monotonic() + MIN_START_INTERVAL_S
        # The worker unblocks the signal once it can act on it.
        worker = os.posix_spawn(
            command[0], command, os.environ | _WORKER_ENVIRONMENT, setsigmask={DRAIN_SIGNAL}
        )
        if (exit_code := _wait_for(worker)) is None:
            return
        when = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        _log(f"{when} The worker ended with status {exit_code}; starting another.")
        if signal.sigtimedwait(_STOP_SIGNALS, max(0.0, next_start - time.monotonic())):
            return


def _wait_for(worker: int) -> int | None:
    """The worker's exit code, or None if the gateway was told to stop."""
    is_stopping = False
    while True:
        number = signal.sigwait(_AWAITED_SIGNALS)
        if number in _STOP_SIGNALS:
            is_stopping = True
            os.kill(worker, number)
        pid, status = os.waitpid(worker, os.WNOHANG)
        if pid:
            was_told = is_stopping or signal.sigpending() & _STOP_SIGNALS
            return None if was_told else os.waitstatus_to_exitcode(status)


def _log(line: str) -> None:
    try:
        os.write(sys.stderr.fileno(), f"{line}\n".encode())
    except OSError:
        return  # A full disk must not end the supervision.


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]), sys.argv[6:])
