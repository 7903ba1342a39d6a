"""Jobs and endpoints, for a terminal."""

import shlex
from collections.abc import Sequence

from rich.console import Group, RenderableType

from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIXES
from gpupool.domain.views.pool import Efficiency, EventInfo, LogTail, RunInfo, WorkloadDetail, WorkloadInfo
from gpupool.reports.long_table import long_table
from gpupool.reports.tables import cell, facts, printable, state_cell, table
from gpupool.reports.traffic import traffic_facts
from gpupool.reports.wording import UNKNOWN, expected_start, hours_writer, percent, roughly


def workload_table(workloads: Sequence[WorkloadInfo]) -> RenderableType:
    rows = [
        (one.name, one.kind, state_cell(one.state), one.gpus, one.priority, one.project, one.user, _note(one))
        for one in workloads
    ]
    headings = "name", "kind", "state", "gpus", "priority", "project", "user", "note"
    return long_table(headings, rows, {"gpus"})


def workload_page(workload: WorkloadDetail, events: Sequence[EventInfo]) -> RenderableType:
    spec = workload.spec or {}
    command = spec.get("command")
    is_endpoint = workload.replicas is not None
    summary = facts(
        [
            (workload.kind, f"{workload.name} ({workload.id})"),
            ("state", state_cell(workload.state)),
            ("reason", workload.reason),
            (
                "estimated start",
                (workload.estimated_start_at or UNKNOWN) if workload.state == "waiting" else None,
            ),
            ("exit status", workload.exit_code),
            ("replicas", f"{workload.ready_replicas} of {workload.replicas} ready" if is_endpoint else None),
            *(traffic_facts(workload.traffic) if workload.traffic else ()),
            ("owner", f"{workload.user}, in project {workload.project} of team {workload.team}"),
            ("priority", workload.priority),
            ("guarantee", workload.guarantee),
            ("gpus", workload.gpus),
            ("command", shlex.join(command) if isinstance(command, list) else command),
            ("image", spec.get("image")),
            ("workdir", spec.get("workdir")),
            ("submitted", workload.submitted_at),
            ("ended", workload.ended_at),
            ("restarts", workload.restarts or None),
            *(efficiency_facts(workload.efficiency) if workload.efficiency else ()),
        ]
    )
    headings = ("replica" if is_endpoint else "run", "state", "gpus", "started", "seconds", "note")
    runs = table(headings, map(_run_row, workload.runs), {"seconds"})
    history = table(
        ("time", "event", "by", "what"), [(one.time, one.kind, one.actor, one.message) for one in events]
    )
    parts: list[RenderableType] = [summary, "", runs] if workload.runs else [summary]
    parts += "", history
    if workload.log_tail:
        parts += "", *map(cell, tail_lines(workload.log_tail))
    return Group(*parts)


def tail_lines(tail: LogTail | None) -> list[str]:
    if tail is None:
        return []
    if not tail.lines:
        return [f"Replica {tail.attempt} wrote nothing."]
    lines = (f"  {printable(line.expandtabs())}" for line in tail.lines)
    return [f"The last lines of replica {tail.attempt}:", *lines]


def efficiency_facts(efficiency: Efficiency) -> list[tuple[str, str]]:
    hours = hours_writer(efficiency.gpu_hours)
    held = hours(efficiency.gpu_hours)
    if efficiency.busy_share is None:
        why = "virtual GPUs have no readings" if efficiency.virtual else "nothing was measured"
        lines = [("gpu-hours", held), ("efficiency", f"{UNKNOWN}: {why}")]
    else:
        split = f"{hours(efficiency.busy_gpu_hours)} busy, {hours(efficiency.idle_gpu_hours)} idle"
        means = f"mean utilization {percent(efficiency.mean_utilization)}"
        means += f", SM activity {percent(efficiency.mean_sm_activity)}"
        lines = [
            ("gpu-hours", f"{held}: {split}, {hours(efficiency.unmeasured_gpu_hours)} unmeasured"),
            ("efficiency", f"{percent(efficiency.busy_share)} busy; {means}"),
        ]
    if efficiency.virtual:
        return lines
    peak, kwh = efficiency.peak_memory_bytes, efficiency.energy_kwh
    metered = f"over {hours(efficiency.metered_gpu_hours)} GPU-hours"
    return [
        *lines,
        ("peak memory", UNKNOWN if peak is None else f"{peak / 2**30:.1f} GiB on one GPU"),
        ("energy", UNKNOWN if kwh is None else f"{roughly(kwh)} kWh {metered}"),
    ]


def _note(workload: WorkloadInfo) -> str:
    if workload.id.startswith(FOREIGN_PREFIXES):  # its name need not be unique, so commands take only its id
        return ": ".join(filter(None, [workload.id, workload.reason]))
    if workload.estimated_start_at:
        return f"{workload.reason}; {expected_start(workload.estimated_start_at)}"
    if workload.reason:
        return workload.reason
    if workload.replicas is not None:
        return f"{workload.ready_replicas} of {workload.replicas} replicas ready"
    return f"run {workload.restarts + 1}" if workload.restarts else ""


def _run_row(run: RunInfo) -> tuple[object, ...]:
    where = " ".join(f"{one.node}:{','.join(map(str, one.gpus)) or '-'}" for one in run.placements[:4])
    seconds = (
        f"{(run.ended_at - run.started_at).total_seconds():.1f}" if run.started_at and run.ended_at else None
    )
    saved = f"saved {cell(run.checkpoint_at)}" if run.checkpoint_at else None
    note = "; ".join(filter(None, [run.standing, saved, run.detail]))
    more = " ..." if len(run.placements) > 4 else ""
    return run.attempt, state_cell(run.state), where + more, run.started_at, seconds, note
