"""Training that always wants more GPUs than there are, and takes its time to save."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpupool import Client

SAVE_S = 2
_WAITING = 6


@contextmanager
def flood(client: Client) -> Iterator[None]:
    is_done = threading.Event()
    thread = threading.Thread(target=_submit_until, args=(client, is_done))
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _submit_until(client: Client, is_done: threading.Event) -> None:
    dice = random.Random(0)
    while not is_done.wait(0.5):
        for _ in range(_WAITING - client.status().waiting_jobs):
            script = f"trap 'sleep {SAVE_S}; exit' TERM; sleep {dice.randint(3, 20)} & wait"
            shape = {"gpus": dice.choice((1, 2)), "priority": dice.choice(("low", "normal", "high"))}
            client.submit({"project": "llm", "command": script, **shape})
