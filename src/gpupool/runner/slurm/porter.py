"""A step that joins its stdin and stdout to the door of a task on this node.

The door is an abstract Unix socket, which leaves no file behind. Anyone can bind or call such a name, so each
side checks the other's uid. That user's containers could call it too, and lack its key: the first line.
"""

import contextlib
import os
import socket
import sys
import threading

from gpupool.domain.wire import frames
from gpupool.runner.slurm import mailbox


def main(run_id: str, rank: str) -> None:
    if (door := mailbox.connect(mailbox.door_prefix(run_id, int(rank)))) is None:
        sys.exit("it is not running on this node")
    connection = socket.socket(fileno=door.detach())
    connection.setblocking(True)
    threading.Thread(target=_carry_input, args=(connection,), daemon=True).start()
    with contextlib.suppress(OSError):
        while data := connection.recv(frames.MAX_FRAME_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(0)


def _carry_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, frames.MAX_FRAME_BYTES):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
