"""The figures as tables."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.figures import markdown_table
from benchmarks.scale.cycles import Timing
from benchmarks.scale.intake import Load
from benchmarks.scale.looks import Look
from benchmarks.scale.submitting import Turn
from gpupool.control.pool import Pool

_Timings = Mapping[str, Sequence[Timing]]


class Costs(NamedTuple):
    load: Load
    looks: dict[str, Look]
    peak_bytes: int
    """After the looks."""


def describe_pool(pool: Pool) -> str:
    state = pool.state
    return (
        f"{len(pool.nodes):,} nodes with {state.indexes['h100'].free_gpus} GPUs free and {len(pool.runs):,} "
        f"runs. {len(state.queue.demands):,} jobs wait, with {len(state.queue.lines):,} distinct asks."
    )


def cycle_table(tenth: _Timings, full: _Timings) -> str:
    """Of the processor's time. Each cell has the median and the worst."""
    rows = []
    for event, timings in full.items():
        row: list[object] = [event, len(timings), max(one.evictions for one in timings)]
        for field in ("decision_s", "cycle_s"):
            small, large = ([getattr(one, field) for one in side[event]] for side in (tenth, full))
            row += _milliseconds(small), _milliseconds(large), f"{median(large) / median(small):.1f}"
        rows.append([*row, _milliseconds([one.cycle_wall_s for one in timings])])
    header = ["After", "Samples", "Most evictions", "Decision: a tenth", "full", "Growth"]
    return markdown_table([*header, "Cycle: a tenth", "full", "Growth", "Full, by the wall's clock"], rows)


def cost_tables(tenth: Costs, full: Costs) -> str:
    def row(name: str, form: str, small: float, large: float) -> list[str]:
        return [name, form.format(small), form.format(large), f"{large / small:.1f}"]

    loads = tenth.load, full.load
    rows = [
        row("share of a core", "{:.1%}", *(one.core_share for one in loads)),
        row("peak memory", "{:.0f} MB", *(one.peak_bytes / 1e6 for one in loads)),
        row("peak memory after the looks", "{:.0f} MB", tenth.peak_bytes / 1e6, full.peak_bytes / 1e6),
        *(
            row(f"{kind}: messages a second", "{:.0f}", *(one.messages_a_second[kind] for one in loads))
            for kind in full.load.messages_a_second
        ),
        row("from due to answered: median", "{:.0f} ms", *(1000 * one.wait_s.median for one in loads)),
        row("from due to answered: worst", "{:.0f} ms", *(1000 * one.wait_s.max for one in loads)),
    ]
    for name in full.looks:
        small, large = tenth.looks[name], full.looks[name]
        rows += (
            row(f"{name}: the control plane's CPU", "{:.3f} s", small.cpu_s, large.cpu_s),
            row(f"{name}: in all", "{:.2f} s", small.wall_s, large.wall_s),
        )
    return markdown_table(["", "A tenth", "Full", "Growth"], rows)


def submit_table(by_clients: Mapping[int, Mapping[str, Sequence[Turn]]]) -> str:
    """Medians. Ratios are taken round by round, against the first side."""
    rows = []
    for clients, sides in by_clients.items():
        peer = next(iter(sides.values()))
        for name, turns in sides.items():
            ratios = [ours.jobs_a_second / its.jobs_a_second for ours, its in zip(turns, peer, strict=True)]
            rate, cpu_s = map(median, zip(*turns, strict=True))
            spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            rows.append([name, clients, f"{rate:.0f}", spread, f"{1000 * cpu_s:.1f} ms"])
    return markdown_table(["By", "Clients", "Jobs a second", "Times `sbatch`", "CPU for a job"], rows)


def _milliseconds(samples_s: Sequence[float]) -> str:
    return f"{1000 * median(samples_s):.1f}, {1000 * max(samples_s):.1f} ms"
