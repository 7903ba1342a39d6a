"""A pool on real Slurm and PostgreSQL, under load, with its parts killed at random. Needs root.

python -m tests.soak [--minutes 10] [--seed N] [--slurm 22.05]
"""

import argparse
import random
import sys
import time
from contextlib import suppress
from statistics import median

import pytest

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.errors import PoolError
from tests.e2e.slurm.scenery import TEAMS, guarantee
from tests.e2e.streaming import chat_endpoint
from tests.soak import verdicts
from tests.soak.faults import Faults
from tests.soak.load import Callers, Submitter
from tests.soak.planes import ControlPlanes
from tests.soak.sizes import Sizes
from tests.support.postgresql import postgresql
from tests.support.slurm.config import Node
from tests.support.slurm.lab import VERSIONS, slurm_lab
from tests.support.slurm_pool import SlurmPool
from tests.support.waiting import eventually

_NODES = [Node(f"n{number}", gpus=4) for number in (1, 2, 3)]
_SETTLES_WITHIN_S = 300
_TICK_S = 0.2
_ACCOUNTED = "JobID,JobName,State%20,Submit,Start,End,NodeList%6"


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10, help="of faults")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="of the faults and the jobs"
    )
    parser.add_argument("--slurm", choices=VERSIONS, default=VERSIONS[0])
    options = parser.parse_args()
    print(f"seed {options.seed}, {options.minutes:g} minutes, Slurm {options.slurm}", flush=True)
    with (
        postgresql(is_durable=True) as server,
        slurm_lab(options.slurm, nodes=_NODES) as lab,
        lab.entered(),
        SlurmPool(lab) as pool,
    ):
        _set_up(pool, server)
        lines, breaches = _soak(pool, server, options.seed, options.minutes * 60)
        # Before the pool's last look too, since a pool that is broken may not come down.
        print(summary := "\n".join(["", *lines, *(f"FAILED: {one}" for one in breaches)]), flush=True)
    print(summary, "FAILED" if breaches else "passed", sep="\n")
    return bool(breaches)


def _set_up(pool, server):
    pool.env["GPUPOOL_DATABASE"] = server.new_database()
    pool.up({"teams": TEAMS, "guarantees": guarantee(2), "eviction": {"mode": "enforce"}})
    del pool.env["GPUPOOL_DATABASE"]
    endpoint = chat_endpoint(guarantee="prod", replicas=2, workdir=str(pool.folder))
    pool.as_user("carol").apply(endpoint)
    pool.until("chat", state="ready", timeout_s=180)


def _soak(pool, server, seed, length_s):
    submitter, callers, sizes = Submitter(pool, random.Random(seed)), Callers(pool), Sizes(pool)
    with ControlPlanes(pool) as planes:
        faults = Faults(pool, server, planes, random.Random(seed), length_s)
        with callers:
            with submitter:
                while faults.go_on():
                    planes.keep()
                    sizes.sample()
                    time.sleep(_TICK_S)
            with suppress(AssertionError):  # the verdicts say what is left
                eventually(
                    lambda: planes.keep() or faults.tidy_up() or _is_calm(pool),
                    "the jobs to end",
                    _SETTLES_WITHIN_S,
                )
        jobs = [one for one in pool.client.workloads(ended=10_000) if one.id.startswith("j-")]
        checks, replicas = pool.client.verify().checks, pool.client.show("chat")
        repeated = sum(line.endswith(" end") for line in pool.lines("jobs.log")) - len(jobs)
        breaches = [
            *verdicts.of_jobs(submitter.acknowledged, jobs, pool.lines("jobs.log")),
            *(f"a submission got: {one}" for one in submitter.surprises),
            *verdicts.of_streams(callers.streams, faults.gateway_kills_s),
            *(f"verify: {breach}" for check in checks for breach in check.breaches[:5]),
            *(
                f"{one.name} is left in Slurm"
                for one in pool.client.workloads()
                if one.id.startswith(FOREIGN_PREFIX)
            ),
            *[f"the endpoint is {replicas.state}"] * (replicas.state != "ready"),
            *["a control plane logged a traceback"] * ("Traceback" in planes.log()),
        ]
        growths = [verdicts.growth(kind, lives, length_s) for kind, lives in sizes.lives.items()]
        breaches += [f"memory is not flat: {one}" for one in growths if not one.is_flat]
        for breach in breaches[:5]:
            _explain(pool, breach)
        print(planes.log())
        if breaches:
            print(pool.lab.run(["sacct", "-aXD", "-o", _ACCOUNTED]).stdout)
    failed = sum(one.failure is not None for one in callers.streams)
    return [
        "faults: " + ", ".join(f"{count} {victim}" for victim, count in sorted(faults.counts.items())),
        f"jobs: {len(submitter.acknowledged)} acknowledged, {sum(one.evictions for one in jobs)} evictions, "
        f"{sum(one.restarts - one.evictions for one in jobs)} other restarts",
        f"last lines written again, after a signal between that line and the exit: {repeated}",
        f"streams: {len(callers.streams)}, of which {failed} failed; replicas: {replicas.restarts} restarts",
        f"nodes that Slurm drained, and that were resumed: {faults.resumed}",
        f"verify: {sum(check.examined for check in checks)} things examined",
        *(
            f"takeover {how}: {len(some)} times, median {median(some):.1f} s, longest {max(some):.1f} s"
            for how, some in sorted(planes.takeovers_s.items())
        ),
        *map(str, growths),
        f"control plane, MiB in that life: {sizes.course('control plane')}",
    ], breaches


def _is_calm(pool):
    with suppress(PoolError):
        return [one.state for one in pool.client.workloads()] == ["ready"]


def _explain(pool, breach):
    if (name := breach.split()[0]).startswith("job-"):
        print(breach)
        with suppress(PoolError):
            for event in pool.client.events(workload_id=pool.client.show(name).id):
                print(f"  {event.time:%X} {event.kind}: {event.message}")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
