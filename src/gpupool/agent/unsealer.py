"""Opens sealed secrets for the Unix user that they were sealed for. `runner.slurm.unsealing` asks.

It has threads of its own, since the agent's loop can wait long for a control plane that hangs. They open no
files of ours: that loop takes on users' ids, for all threads at once.
"""

import os
import pwd
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from gpupool.agent.kept_key import KeptKey
from gpupool.engines.slurm.seal import NotTheirs, OtherKey, unseal
from gpupool.runner.peers import peer_uid
from gpupool.runner.slurm.unsealing import NOT_YET, OPENED, REFUSED

MOST_CALLS_OF_A_USER = 4
"""At a time, so that no user can crowd out another. A runner that is turned away asks again."""
LONGEST_REQUEST_BYTES = 4 << 20
_SILENCE_S = 5.0
_PAUSE_AFTER_FAULT_S = 0.1


class Unsealer:
    """Only the agent's user may write in the socket's folder, so nobody else can take its name."""

    def __init__(self, path: Path, key: KeptKey) -> None:
        self._path, self._key = path, key
        self._lock = threading.Lock()
        self._calls: Counter[int] = Counter()
        self._is_closed = False
        self._listener = _listen(path)
        threading.Thread(target=self._accept, name="unsealer", daemon=True).start()

    def is_in_place(self) -> bool:
        return self._path.is_socket()

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener:
            while not self._is_closed:
                try:
                    self._admit(self._listener.accept()[0])
                except (OSError, RuntimeError):  # out of descriptors or threads, or closed
                    time.sleep(_PAUSE_AFTER_FAULT_S)

    def _admit(self, connection: socket.socket) -> None:
        uid = peer_uid(connection)
        with self._lock:
            if self._calls[uid] >= MOST_CALLS_OF_A_USER:
                connection.close()
                return
            threading.Thread(target=self._serve, args=(connection, uid), daemon=True).start()
            self._calls[uid] += 1

    def _serve(self, connection: socket.socket, uid: int) -> None:
        with connection:
            try:
                with suppress(OSError), connection.makefile("rb") as requests:
                    connection.settimeout(_SILENCE_S)
                    connection.sendall(self._answer(requests.readline(LONGEST_REQUEST_BYTES), uid))
            finally:
                with self._lock:
                    self._calls -= Counter([uid])

    def _answer(self, request: bytes, uid: int) -> bytes:
        run_id, _, text = request.decode(errors="replace").removesuffix("\n").partition(" ")
        if not request.endswith(b"\n") or not text:
            return REFUSED + b"the request is malformed or too long"
        if (key := self._key.value) is None:
            return NOT_YET + b"its agent has not had the key from the control plane yet"
        try:
            user = pwd.getpwuid(uid).pw_name
        except KeyError:
            return NOT_YET + f"its agent knows no Unix user {uid}".encode()
        try:
            return OPENED + unseal(key, user, run_id, text)
        except OtherKey:
            return NOT_YET + b"they were sealed under another key than its agent has"
        except NotTheirs:
            return REFUSED + f"they were not sealed for this run of {user}".encode(errors="replace")


def _listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    folder_fd = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    listener = socket.socket(socket.AF_UNIX)
    try:
        # The path itself may be longer than a socket's can be.
        listener.bind(f"/proc/self/fd/{folder_fd}/{path.name}")
    finally:
        os.close(folder_fd)
    path.chmod(0o666)
    listener.listen()
    return listener
