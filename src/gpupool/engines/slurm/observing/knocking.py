"""Whether a node's slurmd can be reached."""

import socket
import threading
from contextlib import suppress

_PATIENCE_S = 1.9


def is_listening(address: str, port: int) -> bool:
    answered = threading.Event()

    def knock() -> None:
        with suppress(OSError, ValueError), socket.create_connection((address, port), _PATIENCE_S):
            answered.set()

    # Looking up a name has no deadline of its own.
    knocker = threading.Thread(target=knock, name="slurm-knock", daemon=True)
    knocker.start()
    knocker.join(_PATIENCE_S)
    return answered.is_set()
