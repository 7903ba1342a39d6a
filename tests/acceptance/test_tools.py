"""The stages that run dcgmi and nccl-tests, with stand-ins that replay what the real ones printed."""

import json

import pytest

from gpupool.agent.acceptance import depths
from gpupool.agent.acceptance.all_reduce import run_all_reduce
from gpupool.agent.acceptance.children import Program, run_all, run_one
from gpupool.agent.acceptance.dcgm import run_dcgm
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.specs.health import Health
from gpupool.health.acceptance import stage_of
from tests.support.needs import shared_data


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(tool, output, status=0, **plan):
        (tmp_path / "output").write_text(output)
        script = f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n/bin/cat {tmp_path}/output\nexit {status}\n'
        (tmp_path / tool).write_text(script)
        (tmp_path / tool).chmod(0o755)
        plan = ExamPlan(**{"gpus": 8, "depth": "standard", **plan})
        outcome = run_dcgm(plan) if tool == "dcgmi" else run_all_reduce(plan, lambda: "no PyTorch")
        return stage_of("any", outcome.checks, outcome.detail)

    return run


def sample(name):
    return shared_data(f"health/{name}").read_text()


def verdict(stage):
    return stage.result, sorted({one.rule for one in stage.sightings})


def failure_of(test, warning):
    failed = {"status": "Fail", "entity_id": 2, "warnings": [{"warning": warning, "error_severity": 2}]}
    category = {"category": "Stress", "tests": [{"name": test, "results": [failed]}]}
    return json.dumps({"DCGM Diagnostic": {"test_categories": [category]}})


@pytest.mark.parametrize(
    ("name", "status", "result", "rules"),
    [
        ("dcgmi/v3-r3-pass.json", 0, "passed", []),
        ("dcgmi/v3-r3-pass.json", 226, "not-run", []),
        ("dcgmi/v3-r3-pass.json", 217, "not-run", []),
        ("dcgmi/v4-r2-hardware-pass-config-fail.json", 226, "passed", ["dcgm-setting"]),
        ("dcgmi/v4-r1-fail-persistence.json", 226, "not-run", ["dcgm-setting"]),
        ("dcgmi/v3-shape-r1-pass.json", 0, "not-run", []),
        ("dcgmi/v4-r1-fail-minimal.json", 226, "failed", ["dcgm-unexplained"]),
        ("dcgmi/v4-r2-skipped.json", 226, "not-run", ["dcgm-setting"]),
        ("constructed/dcgmi-v3-memory-fail.json", 226, "failed", ["dcgm-isolate"]),
        ("constructed/dcgmi-v4-memory-fail.json", 205, "failed", ["dcgm-isolate"]),
    ],
)
def test_dcgm_is_judged_by_its_results_and_its_status(replay, name, status, result, rules):
    assert verdict(replay("dcgmi", sample(name), status)) == (result, rules)


@pytest.mark.parametrize(("depth", "level"), [("quick", 2), ("standard", 3), ("deep", 4)])
def test_dcgm_runs_at_the_level_of_the_depth_and_cut_output_is_no_result(replay, tmp_path, depth, level):
    stage = replay("dcgmi", failure_of("memory", "bad")[:-20], 226, depth=depth)
    assert (stage.result, "damaged or cut off" in stage.detail) == ("not-run", True)
    assert (tmp_path / "asked").read_text() == f"diag -r {level} -j\n"


def test_only_the_known_false_alarm_of_nvbandwidth_is_excused(replay):
    busy = "The memory copy utilization for the GPU: 2 is greater than 10%."
    assert verdict(replay("dcgmi", failure_of("nvbandwidth", busy), 226)) == ("passed", ["dcgm-warning"])
    assert verdict(replay("dcgmi", failure_of("nvbandwidth", "too slow"), 205)) == (
        "failed",
        ["dcgm-isolate"],
    )


def test_nccl_tests_is_judged_by_its_largest_size_against_the_floor(replay, tmp_path):
    output = sample("nccl/a100x8-pass.txt")
    stage = replay("all_reduce_perf", output)
    assert (stage.result, "231.72 GB/s at 1 GiB" in stage.detail) == ("passed", True)
    assert (tmp_path / "asked").read_text() == "-b 1G -e 4G -f 2 -g 8 -n 50 -c 1\n"
    slow = replay("all_reduce_perf", output, expected={"all_reduce_gbytes": 240})
    assert verdict(slow) == ("failed", ["all-reduce-slow"])


def test_a_speed_with_no_floor_is_said_to_be_unjudged(replay):
    stage = replay("all_reduce_perf", sample("nccl/a100x8-pass.txt").replace("A100-SXM4-80GB", "L40S"))
    assert (stage.result, "no `all_reduce_gbytes` to hold it against" in stage.detail) == ("passed", True)


def test_wrong_values_fail_an_all_reduce_and_a_run_that_broke_off_does_not(replay):
    output = sample("nccl/a100x8-pass.txt")
    wrong = output.replace(": 0 OK", ": 2 FAILED")
    assert verdict(replay("all_reduce_perf", wrong, 1)) == ("failed", ["all-reduce-wrong"])
    for broken, status in [(sample("nccl/mpirun-launch-error.txt"), 1), (output[:-70], 139), ("", 0)]:
        stage = replay("all_reduce_perf", broken, status, expected={"all_reduce_gbytes": 240})
        assert verdict(stage) == ("not-run", [])


def test_one_gpu_has_no_all_reduce(replay):
    assert replay("all_reduce_perf", "", gpus=1).detail == "it takes two GPUs or more"


def test_a_child_is_ended_at_its_deadline_and_one_that_cannot_start_says_why():
    hung, done = run_all([Program(["sleep", "600"]), Program(["echo", "done"])], 1)
    assert (hung.status, hung.how, done.status, done.output) == (None, "did not end within 1s", 0, "done\n")
    missing = run_one(Program(["/no/such/python"]), 1)
    assert missing.explained("it") == "it could not be started: No such file or directory"


def test_the_deepest_test_ends_within_the_default_timeout_even_if_every_tool_hangs():
    deep = depths.EFFORTS["deep"]
    loads_s = deep.gemm_marks_s[-1] + deep.memory_marks_s[-1] + 4 * depths.START_TIMEOUT_S
    longest_s = deep.dcgm_timeout_s + loads_s + depths.ALL_REDUCE_TIMEOUT_S + 6 * depths.DRIVER_TIMEOUT_S
    assert longest_s * 1000 < Health().tests.timeout_ms
