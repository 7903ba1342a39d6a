"""How long an idle pool takes to pass GPUs from a job that ends to one that waits."""

import statistics
from itertools import pairwise
from pathlib import Path

from benchmarks.fidelity.evidence import logged_spans
from benchmarks.fidelity.pools import RealPool
from benchmarks.fidelity.specs import ENDPOINT, SERVER, job_spec
from benchmarks.fidelity.workload import NODE_GPUS, NODES, Job
from benchmarks.replay.comparison import read_logs
from tests.support.waiting import eventually

_SAMPLES = 10
_HOUR_MS = 3_600_000


def measure_launch_ms(pool: RealPool, logs: Path) -> int:
    """The mean, from one job's last instruction to the next one's first, in a line for the only free node.

    They are of the endpoint's team, so that the other teams begin without recent use.
    """
    client = pool.client_of(SERVER)
    filler = client.submit(job_spec(Job("filler", ENDPOINT, 0, _HOUR_MS, NODES - 1, NODE_GPUS), logs))
    eventually(lambda: len([*logs.iterdir()]) == NODES - 1, "the other nodes to be taken", timeout_s=90)
    # Slurm's schedulers tick once a second. Lengths that differ keep the jobs from falling in step with them.
    line = [Job(f"turn-{n}", ENDPOINT, 0, 1000 + n * 618 % 1000, 1, NODE_GPUS) for n in range(_SAMPLES + 1)]
    for job in [client.submit(job_spec(job, logs)) for job in line]:
        client.wait(job.id, timeout_s=120)
    client.stop(filler.id)
    client.wait(filler.id, timeout_s=60)
    turns = sorted((one.started, one.ended) for one in logged_spans(read_logs(logs)) if one.name != "filler")
    return round(1000 * statistics.mean(started - ended for (_, ended), (started, _) in pairwise(turns)))
