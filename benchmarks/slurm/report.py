"""The figures as tables. A missed target is printed, and is not a failure."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.figures import markdown_table, spread_of
from benchmarks.slurm import workload as rules
from benchmarks.slurm.cycle import Cycles
from benchmarks.slurm.destruction import Outcome
from benchmarks.slurm.handover import Case, Delays
from benchmarks.slurm.sides import REPLICA_GPUS, Side
from benchmarks.slurm.tally import Runs
from benchmarks.slurm.workload import Workload

DESTROYED_TARGET = 0.5
REPLICA_TARGET_S = 1.5
RESTART_TARGET_S = 5.0
CYCLE_TARGET = 3.0


def describe_workload(workload: Workload, seed: int) -> str:
    return (
        f"{workload.seconds} s on {rules.NODES} nodes of {rules.NODE_GPUS} GPUs, with seed {seed}. "
        f"Jobs of up to {rules.WIDEST} GPUs are drawn at random from the whole ITP trace, and run "
        f"{rules.COMPRESSION:,} times as fast. "
        f"The next is submitted whenever fewer than {rules.WAITING_JOBS} wait. Every "
        f"{rules.WAVE_S} s, replicas of {REPLICA_GPUS} GPU rise from none to between {rules.PEAKS[0]} and "
        f"{rules.PEAKS[-1]}, and fall again. Work is in GPU-seconds, with the number of runs in brackets."
    )


def destruction_tables(outcomes: Mapping[Side, Outcome], seconds: int) -> str:
    rows = []
    for side, (training, waits) in outcomes.items():
        held = sum(runs.gpu_seconds for runs in training) / (rules.NODES * rules.NODE_GPUS * seconds)
        known = [wait for wait in waits if wait is not None]
        replicas = f"{len(known)} of {len(waits)}", _median_and_worst(known)
        rows.append([side.name, *map(_work, training), f"{held:.0%}", *replicas])
    header = ["Side", "Destroyed", "Finished", "Running at the end", "Failed", "GPUs in training"]
    header += ["Replicas started", "Their wait: median, worst"]
    destroyed = {side: outcome.training.evicted.gpu_seconds for side, outcome in outcomes.items()}
    shares = [
        [ours.name, peer.name, *_share(destroyed[ours], destroyed[peer])]
        for ours in outcomes
        for peer in outcomes
        if ours.is_ours and not peer.is_ours
    ]
    against = ["Destroyed by", "Against", "Ratio", f"At most {DESTROYED_TARGET}"]
    return f"{markdown_table(header, rows)}\n\n{markdown_table(against, shares)}"


def handover_table(samples: Mapping[Case, Sequence[Delays]]) -> str:
    rows = []
    for case, delays in samples.items():
        asked, to_replica, to_restart = zip(*delays, strict=True)
        row = [case.side.name, "sbatch" if case.is_plain else "gpupool", f"{case.stay_s} s"]
        row += [
            _median_and_worst(asked),
            _median_and_worst(to_replica),
            _within(to_replica, REPLICA_TARGET_S),
        ]
        rows.append([*row, _median_and_worst(to_restart), _within(to_restart, RESTART_TARGET_S)])
    header = ["Side", "Victim from", "Replica stays", "Request to replica: median, worst"]
    header += ["Victim's exit to replica", f"Within {REPLICA_TARGET_S} s"]
    return markdown_table([*header, "Room to victim's restart", f"Within {RESTART_TARGET_S:g} s"], rows)


def cycle_table(cycles: Cycles, pending: int) -> str:
    squeue, steady, arrival = map(spread_of, zip(*cycles.rounds, strict=True))
    rows = [["bare `squeue`", *(f"{seconds * 1000:.0f} ms" for seconds in squeue), "", ""]]
    for name, spread in (("a cycle", steady), ("a cycle in which a job has arrived", arrival)):
        ratio = spread.median / squeue.median
        verdict = f"{ratio:.2f}", "yes" if ratio <= CYCLE_TARGET else "no"
        rows.append([name, *(f"{seconds * 1000:.0f} ms" for seconds in spread), *verdict])
    header = [f"With {pending:,} pending jobs", "Median", "95th percentile", "Max"]
    return (
        f"{markdown_table([*header, 'Times `squeue`', f'At most {CYCLE_TARGET:g}'], rows)}\n\n"
        f"{len(cycles.rounds)} rounds. The policy tells {cycles.shapes} shapes apart. The first cycle, to "
        f"which every job is new, took {cycles.first_s * 1000:.0f} ms."
    )


def _work(runs: Runs) -> str:
    return f"{runs.gpu_seconds:,} ({runs.count})"


def _share(ours: int, peers: int) -> tuple[str, str]:
    return f"{ours / peers:.2f}" if peers else "-", "yes" if ours <= DESTROYED_TARGET * peers else "no"


def _median_and_worst(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.2f} s, {max(seconds):.2f} s" if seconds else "-"


def _within(seconds: Sequence[float], target_s: float) -> str:
    return f"{sum(one <= target_s for one in seconds)} of {len(seconds)}"
