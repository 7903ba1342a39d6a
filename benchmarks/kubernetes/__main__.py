"""Measures admission on the test cluster. A missed target is printed, and is not a failure. Needs root."""

import argparse
import itertools
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table, spread_of
from benchmarks.kubernetes.bindings import CLIENTS, Bindings
from gpupool.domain.container import Container
from gpupool.domain.node import Placement
from gpupool.engines.kubernetes import manifest
from gpupool.engines.kubernetes.api import Api
from gpupool.engines.kubernetes.pods import Room
from gpupool.engines.protocol import Launch
from tests.kubernetes.rig import NAMESPACE, Rig, kubernetes_rig
from tests.support.live_pool import LivePool

ADDED_TARGET_S = 1.0
RATE_TARGET = 0.5
_NODE_GPUS = 8
_JOB = {"command": ["sleep", "3600"], "cpus": 0.1, "memory": "64Mi"}

_numbers = itertools.count()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kubernetes", description=__doc__)
    parser.add_argument("--jobs", type=positive_int, default=1000, help="in the burst (default: 1000)")
    parser.add_argument("--samples", type=positive_int, default=30, help="of the delay (default: 30)")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    count, samples = options.jobs, options.samples
    print(f"{describe_machine()} at the start. The kubelet is a stand-in that runs nothing.\n", flush=True)
    nodes = {f"n{number}": _NODE_GPUS for number in range((count + 2 * samples + 2) // _NODE_GPUS + 1)}
    with _cluster(nodes) as (rig, api, bindings):
        bare_s = bindings.seconds_for(count, [_bare_request(rig, api) for _ in range(count)])
    with _cluster(nodes) as (rig, _, bindings), _pool(rig) as pool:
        array_s = bindings.seconds_for(count, [partial(pool.client.submit, _JOB | {"array": f"1-{count}"})])
    with _cluster(nodes) as (rig, api, bindings), _pool(rig) as pool:
        submit = partial(pool.client.submit, _JOB)
        # Interleaved, so that a busy moment of the machine falls on both alike. The first pair warms up.
        pairs = [
            [bindings.seconds_for(1, [request]) for request in (_bare_request(rig, api), submit)]
            for _ in range(samples + 1)
        ]
        jobs_s = bindings.seconds_for(count, [submit] * count)
    print(_delay_table(pairs[1:]), end="\n\n")
    print(_rate_table(count, bare_s, {f"as jobs, from {CLIENTS} clients": jobs_s, "as one array": array_s}))


@contextmanager
def _cluster(nodes: dict[str, int]) -> Iterator[tuple[Rig, Api, Bindings]]:
    with (
        kubernetes_rig(nodes=nodes, run_commands=False) as rig,
        rig.lab.entered(),
        closing(Api(rig.written["kubeconfig"], None, NAMESPACE)) as api,
        closing(Bindings(api)) as bindings,
    ):
        yield rig, api, bindings


@contextmanager
def _pool(rig: Rig) -> Iterator[LivePool]:
    with tempfile.TemporaryDirectory(prefix="gpupool-bench-") as folder, rig.pool(Path(folder)) as pool:
        yield pool


def _bare_request(rig: Rig, api: Api) -> Callable[[], object]:
    """The pod that the pool would make, but for the scheduler to place."""
    name, place = f"bare-{next(_numbers)}", Placement("any", (0,), 100, 64)
    command, container = tuple(_JOB["command"]), Container(rig.lab.image)
    launch = Launch(name, name, name, "1000", command, None, {}, (place,), 0, 30_000, container=container)
    pod = manifest.pod_for(launch, manifest.task_of(launch, 0, 0), Room(1, 100, 64), rig.section(), "none")
    pod.spec.affinity = pod.metadata.finalizers = None
    return partial(api.client.create, pod)


def _delay_table(pairs: list[list[float]]) -> str:
    bare, pooled = zip(*pairs, strict=True)
    added = [with_pool - without for without, with_pool in pairs]
    rows = [
        [name, *(f"{seconds * 1000:.0f} ms" for seconds in spread_of(samples)), "", ""]
        for name, samples in (("created directly", bare), ("submitted to the pool", pooled), ("added", added))
    ]
    within = sum(seconds < ADDED_TARGET_S for seconds in added)
    rows[-1][-2:] = f"{ADDED_TARGET_S * 1000:.0f} ms", f"{within} of {len(added)}"
    return markdown_table(
        ["Until a pod is bound", "Median", "95th percentile", "Max", "Target", "Within it"], rows
    )


def _rate_table(count: int, bare_s: float, pooled: dict[str, float]) -> str:
    rows = [
        [f"created directly, from {CLIENTS} clients", f"{bare_s:.1f}", f"{count / bare_s:.0f}", "", "", ""]
    ]
    for name, seconds in pooled.items():
        share = bare_s / seconds
        verdict = f"{share:.2f}", RATE_TARGET, "yes" if share >= RATE_TARGET else "no"
        rows.append([name, f"{seconds:.1f}", f"{count / seconds:.0f}", *verdict])
    header = [f"{count:,} one-GPU pods", "Seconds", "A second", "Of the bare rate", "Target", "Within it"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    main()
