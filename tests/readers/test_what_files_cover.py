"""An hour in no job is free only where the files would have shown the job."""

import pytest

from gpupool.domain.units import HOUR_MS
from gpupool.ledger.job_books import JobBooks, Policy
from gpupool.ledger.money.terms import Terms
from tests.ledger.builders import contract, report_of
from tests.readers.reading import sacct, warns

FIRST_H = 490_000


def at(hour):
    return str((FIRST_H + hour) * 3600)


def table(*jobs):
    return "start,end,gpus\n" + "".join(f"{at(start)},{at(end)},{gpus}\n" for start, end, gpus in jobs)


def hours(files):
    """Used, free and unknown, of a commitment of two GPUs."""
    terms = Terms(contracts=(contract("year", 2, FIRST_H, FIRST_H + 1000),))
    books = JobBooks(files.runs, True, Policy(terms=terms), 2 * FIRST_H * HOUR_MS, files.spans)
    found = report_of(books).gpu_hours
    return found["used"], found["free"], found["unknown"]


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        pytest.param([table((0, 10, 1)), table((30, 40, 1))], (20, 20, 40), id="a gap between files"),
        pytest.param([table((0, 10, 1), (30, 40, 1))], (20, 60, 0), id="a gap within one"),
        pytest.param([table((0, 40, 0), (10, 20, 1))], (10, 70, 0), id="a job without GPUs"),
        pytest.param([f"time,gpus\n{at(0)},0\n{at(10)},1\n{at(20)},0\n"], (10, 50, 0), id="no demand"),
    ],
)
def test_tables(folder, contents, expected):
    assert hours(folder.read(*contents)) == expected


def export(first_hour):
    """One long job, and a short one in each of the last 30 hours."""
    periods = [(first_hour, 130), *((hour, hour + 1) for hour in range(100, 130))]
    return sacct(
        *(
            {"JobID": str(number), "Start": at(start), "End": at(end), "AllocTRES": "gres/gpu=1"}
            for number, (start, end) in enumerate(periods)
        ),
        header="JobID|User|Start|End|AllocTRES",
    )


def test_time_before_an_exports_period_is_unknown_beside_its_long_jobs(folder):
    files = folder.read(export(0))
    assert (hours(files), warns(files, "the export seems to begin then")) == ((160, 0, 100), True)
    files = folder.read(export(95))
    assert (hours(files), files.warnings) == ((65, 5, 0), [])
