"""What the history holds: each pool's use, whose hours they were, what faults cost, and the sources."""

from gpupool.domain.views.plans import FaultLosses, PlanReport
from gpupool.reports.plan.phrases import gpus_heading, length, size, whole_hours
from gpupool.reports.plan.prose import without_folders
from gpupool.reports.text_table import TextTable
from gpupool.reports.wording import UNKNOWN, counted, heading, share_of

_HOW_TO_GET_FAULTS = "On Slurm, add the output of `sacctmgr -P show event`."


def pools_table(report: PlanReport, most_rows: int) -> TextTable:
    ranked = sorted(report.pools, key=lambda pool: -pool.gpu_hours)
    shown = ranked if len(ranked) <= most_rows + 1 else ranked[:most_rows]
    is_typed, is_replayed = len(report.gpu_types) > 1, report.replay is not None
    rows = [
        [
            pool.pool,
            *[pool.gpu_type] * is_typed,
            whole_hours(pool.gpu_hours),
            *map(size, (pool.mean_gpus, pool.p95_gpus, pool.peak_gpus)),
            *[UNKNOWN if pool.replay_gpus is None else f"{pool.replay_gpus:,}"] * is_replayed,
        ]
        for pool in shown
    ]
    note = f"In {'virtual ' * report.virtual}GPUs. P95 is enough 95% of the time."
    note += " Alone is what it needs by replay." * is_replayed
    if len(shown) < len(ranked):
        note += f" These are the {len(shown):,} largest of {len(ranked):,}."
    return TextTable(
        names=[heading(report.split_by), *["GPU type"] * is_typed],
        figures=[gpus_heading(report, "GPU-hours"), "Mean", "P95", "Peak", *["Alone"] * is_replayed],
        rows=rows,
        note=note,
    )


def hours_table(report: PlanReport, most_rows: int) -> TextTable | None:
    """Rows past `most_rows` are summed into one line, so the column still adds up to the total."""
    if not report.hours:
        return None
    total = sum(one.gpu_hours for one in report.hours)
    has_projects = any(one.project for one in report.hours)
    shown = report.hours if len(report.hours) <= most_rows + 1 else report.hours[:most_rows]

    def line(team: str, project: str, gpu_hours: float) -> list[str]:
        return [team, *[project] * has_projects, whole_hours(gpu_hours), share_of(gpu_hours, total)]

    rows = [line(one.team, one.project or "(no project)", one.gpu_hours) for one in shown]
    if rest := report.hours[len(shown) :]:
        rows.append(line(f"{len(rest):,} more", "", sum(one.gpu_hours for one in rest)))
    return TextTable(
        names=["Team", *["Project"] * has_projects],
        figures=[gpus_heading(report, "GPU-hours"), "Share"],
        rows=rows,
        total=line("Total, as recorded", "", total),
    )


def fault_facts(faults: FaultLosses | None) -> dict[str, str]:
    if faults is None:
        return {"Lost to faults": f"{UNKNOWN}. {_HOW_TO_GET_FAULTS}"}

    def hours(amount: float | None, unit: str) -> str:
        return UNKNOWN if amount is None else f"{whole_hours(amount)} {unit}"

    if faults.faults is None:
        found = {"Lost to faults": f"{UNKNOWN}: only a rate was stated. {_HOW_TO_GET_FAULTS}"}
    else:
        extent = (
            f" on {counted(faults.nodes, 'node')} in {length(faults.days)}"
            if faults.nodes and faults.days
            else ""
        )
        found = {
            "Faults": f"{faults.faults:,}{extent}",
            "Nodes down": hours(faults.down_node_hours, "node-hours"),
            "GPUs down": hours(faults.down_gpu_hours, "GPU-hours"),
            "Work lost": hours(faults.lost_work_gpu_hours, "GPU-hours"),
        }
    if faults.node_mtbf_hours is not None:
        found["A node fails"] = f"every {length(faults.node_mtbf_hours / 24)}, on average"
    if faults.node_availability is not None:
        found["A node works"] = f"{100 * faults.node_availability:.4g}% of the time"
    return found


def sources_table(report: PlanReport) -> TextTable:
    rows = [
        [without_folders(report, one.name), f"{one.kind}, {length(one.days)}", one.alignment]
        for one in report.sources
    ]
    return TextTable(names=["Source", "Holds", "Its times"], figures=[], rows=rows)
