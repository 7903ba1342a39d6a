"""Open consoles without their browsers, and how fast the control loop answers beside them."""

import random
import selectors
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import psutil

from gpupool import Client

_PAUSE_S = 0.2


@contextmanager
def open_consoles(client: Client, paths: Sequence[str]) -> Iterator[list[int]]:
    """Each as another user. It gives the bytes that each has been sent so far."""
    address, received, is_over = urlsplit(client.status().url), [0] * len(paths), threading.Event()
    with ExitStack() as stack, selectors.DefaultSelector() as streams:
        for number, path in enumerate(paths):
            token = client.create_token(user=f"user{number}", role="admin").secret
            stream = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            head = f"Host: {address.netloc}\r\nAuthorization: Bearer {token}\r\nAccept: text/event-stream"
            stream.sendall(f"GET {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
            if b" 200 " not in (status := stream.recv(16)):
                raise SystemExit(f"{path} answered with {status!r}")
            streams.register(stream, selectors.EVENT_READ, (number, stream))

        def read() -> None:
            while not is_over.is_set():
                for key, _ in streams.select(0.1):
                    received[key.data[0]] += len(key.data[1].recv(1 << 20))

        (reader := threading.Thread(target=read)).start()
        try:
            yield received
        finally:
            is_over.set()
            reader.join()


def loop_answers_s(client: Client, samples: int) -> tuple[list[float], float]:
    """A submission is answered after the cycle that decides on it. Also the process's share of a core."""
    process, times_s = psutil.Process(client.status().pid), []
    process.cpu_percent()
    for _ in range(samples):
        time.sleep(random.uniform(0, _PAUSE_S))
        began_s = time.perf_counter()
        job = client.submit(
            {"project": "search-data", "gpus": 8, "nodes": 100, "priority": "low", "command": "true"}
        )
        times_s.append(time.perf_counter() - began_s)
        client.stop(job.id)
    return times_s, process.cpu_percent() / 100
