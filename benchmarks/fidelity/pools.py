"""The real pools that a workload can be played on. Both are driven alike."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.fidelity.evidence import SACCT_FIELDS, Span, accounted_spans
from benchmarks.fidelity.specs import pool_spec
from benchmarks.fidelity.workload import NODE_GPUS, NODES
from benchmarks.scratch_pool import scratch_pool
from gpupool import Client
from tests.support.slurm.config import Node
from tests.support.slurm.lab import Lab, slurm_lab
from tests.support.slurm_pool import SlurmPool
from tests.support.waiting import eventually


class RealPool(NamedTuple):
    admin: Client
    client_of: Callable[[str], Client]
    folder: Path
    accounting: Callable[[], list[Span]] | None
    """To be read once all work has ended."""


@contextmanager
def on_slurm(version: str, default_minutes: int | None) -> Iterator[RealPool]:
    """Backfill keeps nodes for a blocked job only if it knows by when the jobs there will have ended."""
    nodes = [Node(f"n{number + 1}", gpus=NODE_GPUS) for number in range(NODES)]
    with slurm_lab(version, nodes=nodes) as lab, lab.entered(), SlurmPool(lab) as pool:
        if default_minutes:
            lab.run(["scontrol", "update", "PartitionName=pool", f"DefaultTime={default_minutes}"])
        pool.up(pool_spec())
        yield RealPool(pool.client, pool.as_user, pool.folder, partial(_accounting, lab))


@contextmanager
def on_one_machine() -> Iterator[RealPool]:
    """Here the policy orders and places all work, as it does in the simulator."""
    with scratch_pool(f"{NODES}x{NODE_GPUS}", json.dumps(pool_spec())) as pool:
        yield RealPool(pool.client, lambda _: pool.client, pool.folder, None)


def _accounting(lab: Lab) -> list[Span]:
    """Records arrive late but in order, so once every run has an end, none is missing."""
    command = ["sacct", "--duplicates", "--allocations", "--parsable2", "--noheader", "--allusers"]
    command += ["--starttime=now-1days", f"--format={SACCT_FIELDS}"]

    def whole_record() -> str | None:
        text = lab.run(command, env={"SLURM_TIME_FORMAT": "%s"}).stdout
        return None if "Unknown" in text else text

    return accounted_spans(eventually(whole_record, "the accounting to be whole", timeout_s=60))
