"""The result of an acceptance test as the control plane reads it, and the comparison with peers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.domain.health.acceptance import ExamResult, StageResult
from gpupool.domain.health.report import Sighting
from gpupool.health.acceptance import STAGES, read_result, result_line, stage_of
from gpupool.health.examination import Check, Symptom
from gpupool.health.peers import slower_than_peers

WRONG = StageResult("gemm", "failed", "gpu-wrong of GPU 1", (Sighting("gpu-wrong", "GPU 1", ("1 value",)),))
RESULT = ExamResult(stages=(WRONG,), speeds={"gemm": {"GPU 0": 700.5}})
LINE = result_line(RESULT).encode()
MARK = LINE[: LINE.index(b"{")]


def read(*stages, **rest):
    return read_result(MARK + json.dumps({"stages": stages, **rest}).encode())


def failed(*rules, name="gemm"):
    sightings = [{"rule": rule, "subject": "GPU\x1b[2J\n1", "age_ms": 10**9} for rule in rules]
    return {"name": name, "result": "failed", "detail": "", "sightings": sightings}


@given(st.binary(), st.binary())
def test_a_result_is_found_in_any_noise(before, after):
    assert read_result(before + LINE + b"\r\n" + after) == RESULT


def test_a_cut_result_is_none_and_the_last_whole_one_counts():
    assert all(read_result(LINE[:end]) is None for end in range(len(LINE)))
    earlier = result_line(ExamResult(stages=(StageResult("gemm", "passed", ""),))).encode()
    assert read_result(b"\n".join([earlier, LINE, LINE[:-9]])) == RESULT


@pytest.mark.parametrize(
    "text",
    [
        b"null",
        b'{"stages":[]}',
        b'{"stages":[{"name":"gemm","result":"fine","detail":""}]}',
        b'{"stages":[{"name":"gemm","result":"passed","detail":"\xff"}]}',
        b'{"stages":[{"name":"other","result":"passed","detail":""}]}',
        b'{"other":' + b"[" * 200_000,
    ],
    ids=range(6),
)
def test_what_is_no_result_is_not_taken_for_one(text):
    assert read_result(MARK + text) is None


def test_unknown_rules_control_characters_and_impossible_speeds_do_not_get_through():
    speeds = {"gemm": {"GPU 0": 5, "GPU 1": 0, "GPU 2": -1}}
    result = read(failed("melted", "gpu-wrong", "script-\n"), failed("melted", name="dcgm"), speeds=speeds)
    assert result.stages[0].sightings == (Sighting("gpu-wrong", "GPU [2J 1"),)
    assert (result.stages[1].result, result.stages[1].sightings) == ("not-run", ())
    assert result.speeds == {"gemm": {"GPU 0": 5}}


def test_a_stages_detail_is_one_short_line():
    result = read({"name": "gemm", "result": "passed", "detail": "a\x1b\n" + "b" * 9000})
    assert result.stages[0].detail == "a  " + "b" * 597


def test_a_flood_of_findings_keeps_the_worst_and_a_short_line():
    symptoms = [Symptom("dcgm-warning", f"GPU {n}", ["\U0001f525" * 999] * 9) for n in range(100)]
    checks = [Check("many", "", [*symptoms, Symptom("gpu-lost", "GPU 7", [])])]
    line = result_line(ExamResult(stages=tuple(stage_of(name, checks, "") for name in STAGES))).encode()
    assert len(line) < 200_000
    assert {stage.sightings[0].rule for stage in read_result(line).stages} == {"gpu-lost"}


def gemm(*speeds):
    return {"gemm": {f"GPU {n}": speed for n, speed in enumerate(speeds)}}


@pytest.mark.parametrize(
    ("own", "peers", "slow"),
    [
        pytest.param(gemm(700, 700, 629, 700), [], ["GPU 2"], id="against its neighbours"),
        pytest.param(gemm(700, 700, 630, 700), [], [], id="at the limit"),
        pytest.param(gemm(300, 700), [gemm(700)], [], id="too few peers"),
        pytest.param(gemm(500, 500), [gemm(700, 700)] * 3, ["GPU 0", "GPU 1"], id="a whole node"),
        pytest.param(gemm(700, 700), [gemm(*[7000] * 64), gemm(700)], [], id="a node counts once"),
        pytest.param(gemm(700, 700, 700, 7000), [], [], id="one that is too fast"),
        pytest.param(gemm(300), [{"memory": gemm(3000, 3000, 3000)["gemm"]}], [], id="another measure"),
        pytest.param(gemm(0, 300), [gemm(float("nan"), float("inf"), 700, 700)], [], id="no readings"),
    ],
)
def test_gpus_a_tenth_under_the_median_of_their_peers_are_slow(own, peers, slow):
    assert [one.subject for one in slower_than_peers(own, peers)] == slow


def test_a_slow_gpu_is_one_sighting_with_its_figures():
    own = gemm(560, 700, 700, 700) | {"memory": gemm(1500, 3000, 3000, 3000)["gemm"]}
    evidence = (
        "gemm: 560 is 20% under 700, the median of 3 peers",
        "memory: 1500 is 50% under 3000, the median of 3 peers",
    )
    assert slower_than_peers(own, []) == [Sighting("gpu-slow", "GPU 0", evidence)]
