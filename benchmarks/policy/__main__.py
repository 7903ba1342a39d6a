"""Times one decision of the policy after each kind of event, in pools of two sizes."""

import argparse
import cProfile
import gc
import pickle
import pstats
import time
from collections.abc import Callable

from benchmarks.figures import describe_machine, markdown_table, spread_of
from benchmarks.policy import events
from benchmarks.policy.busy_pool import NODE_GPUS, NOW_MS, TEAMS, busy_pool
from gpupool.policy.decide import decide
from gpupool.policy.plan import Evict, Start
from gpupool.policy.state import PoolState

_Event = Callable[[PoolState, int], None]

_SIZES = ((205, 2_000), (2_048, 20_000))
_EVENTS: dict[str, _Event] = {
    "a job ends": events.end_job,
    "a job arrives": events.submit_job,
    f"a {events.GANG_GPUS}-GPU gang arrives": events.submit_gang,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.policy", description=__doc__)
    parser.add_argument(
        "--samples", type=int, choices=range(1, 21), default=5, metavar="N", help="default: 5"
    )
    parser.add_argument("--profile", action="store_true", help="also show where a decision's time goes")
    options = parser.parse_args()
    print(f"{describe_machine()} at the start.", flush=True)
    for nodes, waiting in _SIZES:
        state = busy_pool(nodes, waiting)
        print(f"\n{_describe(state)}\n", flush=True)
        rows = [[name, *_measure(state, event, options.samples)] for name, event in _EVENTS.items()]
        print(markdown_table(["Decision after", "Median", "Max", "Most starts", "Most evictions"], rows))
    if options.profile:
        events.end_job(state, 0)
        with cProfile.Profile() as profile:
            decide(state, NOW_MS)
        pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(25)


def _describe(state: PoolState) -> str:
    used = sum(holding.demand.ask.total_gpus for holding in state.holdings.values())
    share = used / (len(state.nodes) * NODE_GPUS)
    return (
        f"{len(state.nodes):,} nodes of {NODE_GPUS} GPUs, {share:.1%} in use by "
        f"{len(state.holdings):,} jobs of {len(TEAMS)} teams. {len(state.queue.demands):,} jobs wait, "
        f"in {len(state.queue.lines):,} combinations of team, priority, size and time limit."
    )


def _measure(settled: PoolState, event: _Event, samples: int) -> list[object]:
    times_ms, starts, evictions = [], [], []
    for number in range(samples):
        # A decision changes the state, and each sample must begin from the same one.
        state = pickle.loads(pickle.dumps(settled))
        event(state, number)
        gc.collect()
        before = time.perf_counter()
        steps = decide(state, NOW_MS).steps
        times_ms.append((time.perf_counter() - before) * 1000)
        starts.append(sum(isinstance(step, Start) for step in steps))
        evictions.append(sum(isinstance(step, Evict) for step in steps))
    spread = spread_of(times_ms)
    return [f"{spread.median:,.1f} ms", f"{spread.max:,.1f} ms", max(starts), max(evictions)]


if __name__ == "__main__":
    main()
