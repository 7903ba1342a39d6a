"""How long a burst takes to start a replica."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.scratch_pool import scratch_pool
from tests.e2e.streaming import chat_endpoint, stream
from tests.support.waiting import eventually

_TARGET = 2


def delays_s(samples: int) -> list[float]:
    """From the request that exceeds one replica's target to the next replica's process, by its own clock."""
    script = 'date +%s.%N >> starts; exec "$@"'
    command = ["sh", "-c", script, "sh", *chat_endpoint()["command"]]
    scaling = {"replicas": {"min": 1, "max": 2}, "target_concurrency": _TARGET, "scale_down_after": "100ms"}
    measured = []
    with scratch_pool("1x2") as pool, ThreadPoolExecutor(_TARGET + 1) as threads:
        pool.apply(chat_endpoint(command=command, **scaling))
        url, key = pool.client.status().gateway_url, pool.client.create_key("chat").secret
        for _ in range(samples):
            pool.until("chat", state="ready", gpus=1, load=0)
            calls = [threads.submit(stream, url, key, tokens=100) for _ in range(_TARGET)]
            # A burst can come at any point of the gateway's window.
            time.sleep(0.3 + random.random() / 2)
            starts, began_s = len(pool.lines("starts")), time.time()
            calls.append(threads.submit(stream, url, key, tokens=50))
            measured.append(float(eventually(lambda seen=starts: pool.lines("starts")[seen:])[0]) - began_s)
            if any(call.result().failure for call in calls):
                raise SystemExit("a request failed")
    return measured
