"""What a comparison prints."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.fidelity.evidence import outcome_of
from benchmarks.fidelity.outcome import Outcome
from benchmarks.fidelity.playback import Recording
from benchmarks.fidelity.simulation import JITTER_MS, jittered, scenario_of, simulate, without_holds
from benchmarks.fidelity.workload import NODE_GPUS, Workload
from benchmarks.figures import markdown_table

_WIDTHS = {
    "under a node": range(1, NODE_GPUS),
    "one node": range(NODE_GPUS, NODE_GPUS + 1),
    "several nodes": range(NODE_GPUS + 1, 1000),
}
_JITTERED_RUNS = 100


class _Figure(NamedTuple):
    name: str
    of: Callable[[Outcome], float]
    form: str
    target: float | None = None


def describe(workload: Workload, recording: Recording) -> str:
    held = recording.accounted or recording.logged
    real = outcome_of(recording.began, recording.submitted, recording.logged, held)
    delayed = scenario_of(workload, recording.launch_ms)
    at_once, launched, unheld = map(simulate, (scenario_of(workload, 0), delayed, without_holds(delayed)))
    shaken = [simulate(jittered(delayed, seed)) for seed in range(_JITTERED_RUNS)]
    rows = [
        [
            figure.name,
            f"{figure.target:.0%}" if figure.target else "",
            format(figure.of(real), figure.form),
            _against(figure, at_once, real),
            _against(figure, launched, real),
            " to ".join(format(end(map(figure.of, shaken)), figure.form) for end in (min, max)),
            _against(figure, unheld, real),
        ]
        for figure in _figures(workload)
    ]
    header = ["", "Target", "Real", "Simulated", f"With a launch of {recording.launch_ms} ms"]
    header += [f"That, {_JITTERED_RUNS} times with lengths up to {JITTER_MS} ms off", "That, without holds"]
    return f"{_circumstances(workload, recording)}\n\n{markdown_table(header, rows)}"


def _figures(workload: Workload) -> list[_Figure]:
    def wait_of(widths: range) -> Callable[[Outcome], float]:
        chosen = [number for number, job in enumerate(workload.jobs) if job.total_gpus in widths]
        return lambda one: statistics.mean(one.waits_s[number] for number in chosen)

    return [
        _Figure("GPU-hours", lambda one: one.gpu_hours, ".3f", 0.02),
        _Figure("Makespan, s", lambda one: one.makespan_s, ".1f", 0.02),
        _Figure("Mean wait, s", lambda one: one.mean_wait_s, ".1f", 0.15),
        _Figure("Evictions", lambda one: one.evictions, "d"),
        _Figure("GPU-seconds of jobs", lambda one: one.job_gpu_s, ",.0f"),
        _Figure("GPU-seconds of replicas", lambda one: one.replica_gpu_s, ",.0f"),
        *(_Figure(f"Mean wait, {name}, s", wait_of(widths), ".1f") for name, widths in _WIDTHS.items()),
    ]


def _circumstances(workload: Workload, recording: Recording) -> str:
    states = ", ".join(f"{count} {state}" for state, count in recording.job_states.items())
    return (
        f"Seed {workload.seed}: {len(workload.jobs)} jobs ({states}), and {len(workload.requests)} requests "
        f"({recording.failed_requests} failed). The load average was {recording.load_average:.1f}."
    )


def _against(figure: _Figure, simulated: Outcome, real: Outcome) -> str:
    shown = format(figure.of(simulated), figure.form)
    if not figure.of(real):
        return shown
    difference = figure.of(simulated) / figure.of(real) - 1
    is_missed = figure.target is not None and abs(difference) > figure.target
    return f"{shown} ({difference:+.1%}{', missed' if is_missed else ''})"
