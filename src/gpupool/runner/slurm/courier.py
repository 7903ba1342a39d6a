"""A short step in a holder, which hands it the order on stdin. Exits with 0 once that is accepted."""

from __future__ import annotations

import sys
import time

from gpupool.runner.slurm import mailbox

_HOLDER_STARTS_WITHIN_S = 5.0
_RETRY_INTERVAL_S = 0.02
_ANSWER_TIMEOUT_S = 10.0


def main() -> None:
    order = sys.stdin.buffer.readline()
    if not order.endswith(b"\n"):
        sys.exit("the order is empty, or was cut short")
    deadline = time.monotonic() + _HOLDER_STARTS_WITHIN_S
    while not (connection := mailbox.connect(mailbox.holder_prefix())):
        if time.monotonic() > deadline:
            sys.exit("no holder takes orders in this job")
        time.sleep(_RETRY_INTERVAL_S)
    try:
        connection.settimeout(_ANSWER_TIMEOUT_S)
        connection.sendall(order)
        answer = connection.recv(4096).decode(errors="replace").strip()
    except OSError as error:
        sys.exit(f"the holder does not answer: {error}")
    if answer != mailbox.ACCEPTED:
        sys.exit(f"the holder refused the order: {answer or 'it hung up'}")
