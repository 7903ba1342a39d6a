"""The figures as tables. A missed target is printed, and is not a failure."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.figures import markdown_table
from benchmarks.repair.failover import Delays
from benchmarks.repair.sides import CHECK_EVERY_S, Side

ISOLATED_TARGET_S = 2.0
RUNNING_TARGET_S = 15.0
TUNED_SLURM = Side(is_ours=False, is_tuned=True)

Samples = Mapping[Side, Sequence[Delays]]


def log_line_table(samples: Samples) -> str:
    rows = []
    for side, delays in samples.items():
        isolated, running = zip(*delays, strict=True)
        row = [_spread(isolated), _below(isolated, ISOLATED_TARGET_S)]
        rows.append([*_describe(side), *row, _spread(running), _below(running, RUNNING_TARGET_S)])
    header = [
        "Side",
        "Slurm's timeouts",
        "Line to isolation: median, worst",
        f"Under {ISOLATED_TARGET_S:g} s",
    ]
    return (
        f"{markdown_table([*header, 'To running again', f'Under {RUNNING_TARGET_S:g} s'], rows)}\n\n"
        f"Slurm alone has a health check that reads the log every {CHECK_EVERY_S} s. By default it has none."
    )


def vanish_table(samples: Samples) -> str:
    target_s = min(one.running_again for one in samples[TUNED_SLURM])
    rows = []
    for side, delays in samples.items():
        isolated, running = zip(*delays, strict=True)
        verdict = _below(running, target_s) if side.is_ours else ""
        rows.append([*_describe(side), _spread(isolated), _spread(running), verdict])
    header = ["Side", "Slurm's timeouts", "Vanishing to isolation: median, worst", "To running again"]
    return markdown_table([*header, f"Under tuned Slurm's best, {target_s:.1f} s"], rows)


def _describe(side: Side) -> tuple[str, str]:
    ours = "gpupool, a plain job" if side.is_plain else "gpupool, its own job"
    return ours if side.is_ours else "Slurm alone", "tuned" if side.is_tuned else "default"


def _spread(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.2f} s, {max(seconds):.2f} s"


def _below(seconds: Sequence[float], target_s: float) -> str:
    return f"{sum(one < target_s for one in seconds)} of {len(seconds)}"
