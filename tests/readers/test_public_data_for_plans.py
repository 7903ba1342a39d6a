"""Figures that were computed without gpupool."""

import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import DAY_MS, HOUR_MS
from tests.readers.reading import evidence_in, gpu_hours, gpu_seconds, warns
from tests.support.needs import shared_data


def read(name):
    return evidence_in([shared_data(name)])


def test_microsoft_itp():
    evidence = evidence_in(sorted(shared_data("jobs/microsoft-itp").glob("*.csv")))
    assert (evidence.runs.n_unique(["pool", "job"]), evidence.runs["has_start"].any()) == (69_351, False)
    assert gpu_hours(evidence) == pytest.approx(1_632_719.74, abs=0.005)


def test_helios_earth():
    demand = read("demand/helios-earth/vc8Sj.csv.gz").demand
    assert (demand.height, demand.select("gpus", "waiting_gpus", "capacity_gpus").row(0)) == (
        44_640,
        (33, 0, 48),
    )
    with pytest.raises(InvalidInput, match=r"Earth_gpu_number\.csv:1: no column holds the number of GPUs"):
        read("demand/helios-earth/Earth_gpu_number.csv")


def test_azure():
    requests = read("requests/azure-2023/AzureLLMInferenceTrace_conv.csv").requests
    assert requests.select("requests", "tokens").sum().row(0) == (19_366, 22_361_870 + 4_088_665)


def test_servegen():
    week = read("requests/servegen/m-small-10min.csv").requests.filter(pl.col("end_ms") <= 7 * DAY_MS)
    rates = week["requests"] * 1000 / (week["end_ms"] - week["start_ms"])
    assert (round(rates.mean()), round(rates.max())) == (1063, 2273)


def test_infinitehbd():
    evidence = read("faults/infinitehbd/fault_trace.json")
    hours = (evidence.faults["end_ms"] - evidence.faults["start_ms"]) / HOUR_MS
    assert (hours.count(), round(hours.mean(), 1), round(hours.median(), 1)) == (584, 132.8, 20.4)
    assert [round(at_ms / DAY_MS, 2) for at_ms in evidence.sources[0].span] == [0, 348.98]


def test_a_slurm_clusters_events_and_jobs():
    faults = read("slurm/lab-22.05/sacctmgr-events.txt").faults
    assert faults.select("node", "gpus", pl.col("end_ms") - pl.col("start_ms")).rows() == [
        ("n2", 8, 7000),
        ("n3", 8, 4000),
    ]
    assert gpu_seconds(read("slurm/lab-22.05/sacct-P-X-duplicates-final.txt")) == 2189


def test_sacct_says_the_same_in_json_and_with_all_fields():
    forms = [read(f"slurm/lab-22.05/{name}") for name in ("sacct.json", "sacct-P-all-fields.txt")]
    told = [one.runs.drop("line", "end_ms").sort("start_ms", "job").rows() for one in forms]
    assert told[0] == told[1]
    assert all(warns(one, "1 job still pending") for one in forms)
