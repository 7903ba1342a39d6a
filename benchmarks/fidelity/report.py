"""What a comparison prints."""

import statistics
from collections.abc import Callable

from benchmarks.fidelity.evidence import outcome_of
from benchmarks.fidelity.outcome import Outcome
from benchmarks.fidelity.playback import Recording
from benchmarks.fidelity.simulation import scenario_of, simulate
from benchmarks.fidelity.workload import NODE_GPUS, Workload
from benchmarks.figures import markdown_table

_WIDTHS = {
    "under a node": range(1, NODE_GPUS),
    "one node": range(NODE_GPUS, NODE_GPUS + 1),
    "several nodes": range(NODE_GPUS + 1, 1000),
}


def describe(workload: Workload, recording: Recording) -> str:
    held = recording.accounted or recording.logged
    real = outcome_of(recording.began, recording.submitted, recording.logged, held)
    simulated = [simulate(scenario_of(workload, launch_ms)) for launch_ms in (0, recording.launch_ms)]

    def row(
        name: str, figure: Callable[[Outcome], float], form: str, target: float | None = None
    ) -> list[str]:
        cells = [_against(figure(one), figure(real), form, target) for one in simulated]
        return [name, format(figure(real), form), *cells, f"{target:.0%}" if target else ""]

    def wait_of(widths: range) -> Callable[[Outcome], float]:
        chosen = [number for number, job in enumerate(workload.jobs) if job.total_gpus in widths]
        return lambda one: statistics.mean(one.waits_s[number] for number in chosen)

    rows = [
        row("GPU-hours", lambda one: one.gpu_hours, ".3f", 0.02),
        row("Makespan, s", lambda one: one.makespan_s, ".1f", 0.02),
        row("Mean wait, s", lambda one: one.mean_wait_s, ".1f", 0.15),
        row("Evictions", lambda one: one.evictions, "d"),
        row("GPU-seconds of jobs", lambda one: one.job_gpu_s, ",.0f"),
        row("GPU-seconds of replicas", lambda one: one.replica_gpu_s, ",.0f"),
        *(row(f"Mean wait of jobs of {name}, s", wait_of(widths), ".1f") for name, widths in _WIDTHS.items()),
    ]
    header = ["", "Real", "Simulated", f"With a launch of {recording.launch_ms} ms", "Target"]
    return f"{_circumstances(workload, recording)}\n\n{markdown_table(header, rows)}"


def _circumstances(workload: Workload, recording: Recording) -> str:
    states = ", ".join(f"{count} {state}" for state, count in recording.job_states.items())
    return (
        f"Seed {workload.seed}: {len(workload.jobs)} jobs ({states}), and {len(workload.requests)} requests "
        f"({recording.failed_requests} failed). The load average was {recording.load_average:.1f}."
    )


def _against(simulated: float, real: float, form: str, target: float | None) -> str:
    if not real:
        return format(simulated, form)
    difference = simulated / real - 1
    return (
        f"{simulated:{form}} ({difference:+.1%}{', missed' if target and abs(difference) > target else ''})"
    )
