"""Jobs and inference that go on whatever happens to the pool."""

import threading
import time
from contextlib import suppress
from itertools import count

from gpupool.domain.errors import PoolError, Unavailable
from tests.e2e.streaming import stream
from tests.soak.verdicts import Call

_MOST_LIVE_JOBS = 16
# The log is the jobs' own word on what ran, apart from the pool's and from Slurm's.
# Slurm may kill `sleep` before its shell, and that is no end.
_JOB = (
    'exec 9>"$GPUPOOL_NAME.lock"; flock -n 9 || echo "$GPUPOOL_NAME overlap" >>jobs.log; '
    'echo "$GPUPOOL_NAME start" >>jobs.log; seq 100; sleep {seconds} && echo "$GPUPOOL_NAME end" >>jobs.log'
)


class _Threads:
    threads = 1

    def __enter__(self):
        self._is_over = threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(self.threads)]
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_):
        self._is_over.set()
        for thread in self._threads:
            thread.join()


class Submitter(_Threads):
    """Applies each job until that is answered, as a careful script would."""

    def __init__(self, pool, dice):
        self._pool, self._dice = pool, dice
        self._clients = {user: pool.as_user(user) for user in ("alice", "bob")}
        (pool.folder / "jobs.log").touch()
        (pool.folder / "jobs.log").chmod(0o666)
        self.acknowledged, self.surprises = {}, []

    def _run(self):
        for number in count():
            client, spec = self._next_job(f"job-{number}")
            while spec["name"] not in self.acknowledged:
                if self._is_over.wait(0.5):
                    return
                try:
                    with suppress(Unavailable):
                        if len(client.workloads()) <= _MOST_LIVE_JOBS:
                            self.acknowledged[spec["name"]] = client.apply(spec).workload.id
                except PoolError as error:
                    self.surprises.append(repr(error))

    def _next_job(self, name):
        dice = self._dice
        is_urgent = dice.random() < 0.06
        spec = {
            "kind": "job",
            "name": name,
            "command": _JOB.format(seconds=dice.choice([0, 1, 2, 4, 8, 15])),
            "workdir": str(self._pool.folder),
            "gpus": 3 if is_urgent else dice.choice([1, 1, 1, 2]),
            "priority": "high" if is_urgent else "normal",
            "grace": "2s",
        }
        return self._clients[dice.choice(sorted(self._clients))], spec


class Callers(_Threads):
    threads = 3

    def __init__(self, pool):
        self._key, self._url = pool.client.create_key("chat").secret, pool.client.status().gateway_url
        self.streams = []

    def _run(self):
        while not self._is_over.wait(0.1):
            began_s, failure = time.monotonic(), stream(self._url, self._key).failure
            self.streams.append(Call(began_s, time.monotonic(), failure))
