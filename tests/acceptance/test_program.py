"""The whole program, on a stub driver and with stand-ins for its tools."""

import json
import subprocess

import pytest

from gpupool.agent.acceptance.command import exam_command
from gpupool.domain.health.acceptance import ExamPlan
from tests.support.live_pool import is_alive
from tests.support.nvml_stub import GPU_IS_LOST
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def results(stages):
    return [stage.result for stage in stages.values()]


def rules(stage):
    return [one.rule for one in stage.sightings]


def test_missing_tools_are_not_run_and_neither_old_xids_nor_scripts_fail_a_node(make_exam, tmp_path):
    exam, root = make_exam(4), tmp_path / "root"
    for name, text in {
        "dev/kmsg": "3,1,999999999999999,-;NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n",
        "etc/gpupool/health.d/needs-root": "#!/bin/sh\nexit 2\n",
    }.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    exam.on("n1", {}, root)
    assert [rule for rule in rules(exam()["inventory"]) if not rule.startswith("disk-")] == []

    stages = exam({"GPUPOOL_NODE": "n2"})
    assert list(stages) == ["inventory", "dcgm", "gemm", "memory", "all-reduce"]
    assert results(stages) == ["passed", *["not-run"] * 4]
    assert stages["dcgm"].detail == "dcgmi is not on PATH"
    assert "No module named 'torch'" in stages["gemm"].detail
    assert (exam.result.is_conclusive, exam.result.speeds) == (True, {})
    assert b"\ninventory: passed: GPUs: 4 of 4 found" in exam.log


@pytest.mark.parametrize(("is_pair", "count"), [(False, 5), (True, 1)])
def test_virtual_gpus_are_not_tested_and_that_is_conclusive(make_exam, is_pair, count):
    exam = make_exam(4)
    stages = exam(is_virtual=True, is_pair=is_pair).values()
    assert [(one.result, one.detail) for one in stages] == [("not-run", "the GPUs are virtual")] * count
    assert exam.result.is_conclusive


def test_a_grave_failure_ends_the_test_and_a_mild_one_does_not(make_exam):
    exam = make_exam(4)
    stages = exam(gpus=8)
    assert (rules(stages["inventory"]), results(stages)) == (["gpu-missing"], ["failed", *["not-run"] * 4])
    assert stages["dcgm"].detail == "the test ended early, since inventory failed"

    stages = exam(expected={"pcie_lanes": 32})
    assert (stages["inventory"].result, rules(stages["inventory"])) == ("failed", ["pcie-narrow"] * 4)
    assert stages["dcgm"].detail == "dcgmi is not on PATH"


def test_without_an_inventory_nothing_is_concluded(make_exam):
    exam = make_exam(4)
    exam.stub.environment(init_error=999)
    assert (results(exam()), exam.result.is_conclusive) == (["not-run"] * 5, False)


def test_a_crash_fails_a_stage_only_if_the_node_then_shows_a_fault(make_exam):
    exam = make_exam(2)
    scenario = exam.folder / "scenario"
    healthy = scenario.read_text()
    exam.stub.change("GPU-1", error=GPU_IS_LOST)
    scenario.rename(f"{scenario}.lost")
    scenario.write_text(healthy)
    exam.script("dcgmi", "head -c 9000000 /dev/urandom; echo 'no host engine' >&2; exit 255")
    exam.script("all_reduce_perf", f"mv '{scenario}.lost' '{scenario}'; kill -SEGV $$")
    stages = exam()
    assert stages["dcgm"].result == "not-run"
    assert stages["dcgm"].detail == "dcgmi gave no results, and exited with 255: no host engine"
    assert (stages["all-reduce"].result, rules(stages["all-reduce"])) == ("failed", ["gpu-lost"])
    assert len(exam.log) < 10_000


def test_sigterm_ends_it_and_its_children_and_lets_dcgmi_call_off_its_test(make_exam, tmp_path):
    exam, pids = make_exam(2), tmp_path / "pids"
    exam.script(
        "dcgmi",
        f"trap 'touch {tmp_path}/called-off; exit' TERM\n"
        f"sh -c 'trap \"\" TERM; echo $PPID $$ > {pids}; exec sleep 600' & wait",
    )
    with exam.started() as process:
        children = eventually(lambda: pids.exists() and pids.read_text().split())
        process.terminate()
        assert b"acceptance-result" not in process.communicate(timeout=60)[0]
    assert (process.returncode, (tmp_path / "called-off").exists()) == (143, True)
    eventually(lambda: not any(map(is_alive, children)))


@pytest.mark.parametrize(
    ("plan", "cause"),
    [({"depth": "deeper"}, "depth"), ({"gpus": 0}, "`gpus` takes 1"), ({"expected": {"prots": 8}}, "prots")],
)
def test_a_bad_plan_is_refused(plan, cause):
    *program, good = exam_command(ExamPlan(gpus=1, depth="quick", is_virtual=True))
    done = subprocess.run([*program, json.dumps(json.loads(good) | plan)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
