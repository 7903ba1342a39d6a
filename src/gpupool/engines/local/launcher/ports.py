"""Ports that no live run of this launcher was promised."""

import socket
from functools import partial

from gpupool.runner.ports import bind_port, pick_port


class Ports:
    def bind(self, host: str, promised: set[int]) -> socket.socket:
        return socket.socket(fileno=bind_port(host, partial(_promise, promised))[1])

    def pick(self, promised: set[int]) -> int:
        return pick_port(partial(_promise, promised))


def _promise(promised: set[int], port: int) -> bool:
    is_new = port not in promised
    promised.add(port)
    return is_new
