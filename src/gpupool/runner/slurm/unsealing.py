"""Has the node's agent open a run's sealed secrets, over its socket in the node's spool folder.

    runner -> agent   RUN_ID SPACE TEXT NEWLINE
    agent -> runner   OPENED and what was sealed, or NOT_YET or REFUSED and the reason; then it hangs up

The agent learns from the kernel who is asking.
"""

from __future__ import annotations

import _socket
import marshal
import os
import time

from gpupool.runner import slurm_spool
from gpupool.runner.peers import peer_uid
from gpupool.runner.slurm import allocation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gpupool.runner.loop import Loop
    from gpupool.runner.slurm.work import Sealed, Secrets

OPENED, NOT_YET, REFUSED = b"+", b"?", b"-"

_RETRY_S = 0.1
# The loop waits for the answer, so a hung agent delays a stop by this much.
_ANSWER_TIMEOUT_S = 2.0


class Unsealing:
    """Calls `on_done` once: with `secrets` set, or `problem`, or neither after `call_off`."""

    def __init__(self, loop: Loop, run_id: str, sealed: Sealed, on_done: Callable[[], None]) -> None:
        self._request = f"{run_id} {sealed['text']}\n".encode()
        self._on_done = on_done
        self._deadline = time.monotonic() + sealed["patience_ms"] / 1000
        self._timer = loop.timer(self._attempt)
        self._timer.set(0)
        self.secrets: Secrets | None = None
        self.problem = ""
        self.is_refused = False
        """Another try, on any node, would end the same way."""

    def call_off(self) -> None:
        if self._timer.is_set:
            self._timer.cancel()
            self._on_done()

    def _attempt(self) -> None:
        node = allocation.node()
        answer = ask(os.path.join(slurm_spool.ROOT, node, slurm_spool.UNSEAL_SOCKET), self._request)
        kind, rest = answer[:1], answer[1:]
        if kind == OPENED:
            try:
                self.secrets = marshal.loads(rest)
            except (EOFError, ValueError):
                kind, rest = NOT_YET, b"its agent's answer was cut short"
        if kind == NOT_YET and time.monotonic() < self._deadline:
            self._timer.set(_RETRY_S)
            return
        if kind != OPENED:
            self.is_refused = kind == REFUSED
            self.problem = f"cannot get its secrets on {node}: {rest.decode(errors='replace')}"
        self._on_done()


def ask(path: str, request: bytes) -> bytes:
    """What keeps the agent from answering is given as a NOT_YET."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(_ANSWER_TIMEOUT_S)
        connection.connect(path)
        # Whoever answers chooses variables of the command.
        if peer_uid(connection) not in (0, os.geteuid()):
            return NOT_YET + f"{path} is not root's".encode()
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(1 << 16), b"")) or NOT_YET + b"its agent hung up"
    except (FileNotFoundError, ConnectionRefusedError):
        return NOT_YET + b"no agent runs there"
    except OSError as error:
        return NOT_YET + f"its agent does not answer ({error.strerror or error})".encode()
    finally:
        connection.close()
