from rich.console import Console

from gpupool.reports import long_table
from gpupool.reports.tables import state_cell, table

HEADINGS = ("name", "state", "gpus", "note")
ROWS = [
    (f"[b]訓練{number}\x1b", state_cell("waiting"), number, "needs 8 GPUs, and none is free" * (number % 2))
    for number in range(long_table.MOST_LAID_OUT + 1)
]


def printed(make, width):
    console = Console(width=width)
    with console.capture() as captured:
        console.print(make(HEADINGS, ROWS, {"gpus"}))
    return [line.rstrip() for line in captured.get().splitlines()]


def test_it_looks_like_a_short_one():
    for width in (200, 55):
        assert printed(long_table.long_table, width) == printed(table, width)


def test_a_narrow_terminal_loses_no_note():
    assert printed(long_table.long_table, 36).count("  needs 8 GPUs, and none is free") == len(ROWS) // 2
