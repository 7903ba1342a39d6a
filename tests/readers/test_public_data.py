"""Figures that were computed without gpupool."""

import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from tests.readers.reading import FOX_COLUMNS, gpu_hours, gpu_seconds, read_paths, warns
from tests.support.needs import shared_data


def lab(*names):
    return read_paths([shared_data(f"slurm/lab-22.05/{name}") for name in names])


def peak(runs):
    changes = pl.concat([runs.select(at="start_ms", by="gpus"), runs.select(at="end_ms", by=-pl.col("gpus"))])
    return changes.group_by("at").sum().sort("at")["by"].cum_sum().max()


def peaks(files):
    """The sum of the pools' peaks, and the peak of their sum."""
    return sum(map(peak, files.runs.partition_by("pool"))), peak(files.runs)


def test_microsoft_itp():
    files = read_paths(sorted(shared_data("jobs/microsoft-itp").glob("*.csv")))
    assert files.runs.height == 69_351
    assert gpu_hours(files) == pytest.approx(1_632_719.74, abs=0.005)
    assert peaks(files) == (7292, 2859)
    assert warns(files, "start when submitted")
    assert warns(files, "unknown origin")


def test_helios_earth():
    files = read_paths(sorted(shared_data("demand/helios-earth").glob("*.csv.gz")))
    assert gpu_hours(files) == pytest.approx(424_772.6, abs=0.05)
    assert peaks(files) == (835, 764)
    assert "vc3sl" in gpu_hours(files, "pool")


def test_three_pools():
    files = read_paths([shared_data("demand/three-pools.csv")])
    assert peaks(files) == (340, 278)
    assert gpu_hours(files) / (7 * 24) == 340 - 97 == 278 - 35


@pytest.mark.parametrize("zone", ["UTC", "Europe/Oslo"])
def test_fox(zone):
    path = shared_data("slurm/fox/sacct_2025-09.txt")
    files = read_paths([path], zone, columns=tuple(FOX_COLUMNS.split(",")))
    assert gpu_hours(files) == pytest.approx(933.34, abs=0.005)
    top = max(gpu_hours(files, "user").items(), key=lambda user: user[1])
    assert top == ("uc-10000", pytest.approx(331.22, abs=0.005))
    assert warns(files, "18 jobs still running")


def test_the_lab_agrees_with_sreport():
    files = lab("sacct-P-X-duplicates-final.txt")
    assert gpu_seconds(files) == 2189
    assert gpu_seconds(files, "gpu_type") == {"h100": 2019, "a100": 170}
    assert gpu_seconds(files, "project") == {"llm": 1928, "vision": 205, "serving": 56}
    assert gpu_seconds(files, "user") == {"alice": 1884, "bob": 83, "carol": 166, "svc": 56}


@pytest.mark.parametrize(
    ("name", "seconds_before_the_end"),
    [
        ("sacct-P-duplicates-steps.txt", 3),
        ("sacct-P-X-duplicates.txt", 2),
        ("sacct-P-X-duplicates-epoch.txt", 2),
        ("sacct-P-all-fields.txt", 1),
        ("sacct.json", 1),
    ],
)
def test_the_labs_earlier_exports(name, seconds_before_the_end):
    """Jobs on 17 GPUs were still running."""
    files = lab(name)
    assert gpu_seconds(files) == 2189 - 17 * seconds_before_the_end
    assert warns(files, "2 jobs still running")
    assert not warns(files, "--duplicates")
    together = lab(name, "sacct-P-X-duplicates-final.txt")
    assert gpu_seconds(together) == 2189
    assert not warns(together, "still running")


@pytest.mark.parametrize(("name", "seconds"), [("sacct-P-X.txt", 1380), ("sacct-P.txt", 1363)])
def test_the_labs_exports_without_duplicates(name, seconds):
    files = lab(name)
    assert gpu_seconds(files) == seconds
    assert warns(files, "at least 2 jobs that Slurm requeued")
    assert not warns(lab(name, "sacct.json"), "--duplicates")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sacct-P-default-fields.txt", ":1: this sacct output has no column AllocTRES"),
        ("sacct-fixed-default.txt", ":1: this sacct output has no column AllocTRES"),
        ("sacct-fixed-duplicates.txt", ":3: AllocTRES is 'billing=2+', which sacct cut short"),
    ],
)
def test_the_labs_exports_that_do_not_show_gpus(name, cause):
    with pytest.raises(InvalidInput) as caught:
        lab(name)
    assert cause in caught.value.message
    assert "sacct --allusers" in caught.value.message


@pytest.mark.parametrize("name", ["slurm_23_2_6.json", "slurm_23_11_5.json"])
def test_milas_runaway_counts_up_to_its_time_limit(name):
    files = read_paths([shared_data(f"slurm/mila-sarc/{name}")])
    assert warns(files, "runaway")
    assert gpu_hours(files, "pool") == {"mila": 2 * 120}


def test_aalto_has_no_gpu_jobs():
    files = read_paths([shared_data("slurm/aalto-slurm2sql/test-data1.csv")])
    assert files.runs.is_empty()
    assert not files.tracks_gpus
    assert warns(files, "2 jobs without GPUs")
