"""The PyTorch code, for real, on the CPU and with gloo."""

import importlib
import importlib.util
import json
import socket
import sys
from pathlib import Path

import pytest

from gpupool.agent.acceptance.pytorch import find_pytorch
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.health.peers import slower_than_peers
from tests.acceptance import cpu_torch
from tests.acceptance.cpu_torch import Cpu, spoil
from tests.support.needs import missing

pytestmark = [pytest.mark.slow, pytest.mark.programs]

ON_CPU = (sys.executable, "-P", Path(cpu_torch.__file__))
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(autouse=True)
def _need_pytorch():
    if importlib.util.find_spec("torch") is None:
        missing("needs PyTorch")


@pytest.fixture
def program():
    return importlib.import_module("gpupool.agent.acceptance.torch_program")


def test_every_load_runs_and_a_slow_gpu_stands_out_from_its_peers(make_exam):
    exam = make_exam(2, interpreter=ON_CPU)
    stages = exam({**LOOPBACK, "FAULTS": "gemm:1:slow", "CUDA_VISIBLE_DEVICES": "0,1"}, depth="standard")
    assert [stages[name].result for name in ("gemm", "memory", "all-reduce")] == ["passed"] * 3
    gemm, memory = 8 * 2 * 128**3 / 1e12, 2 * 2 * 2**16 / 1e9
    assert exam.result.speeds == {
        "gemm TFLOP/s after 30 s on CPU": {"GPU 0": gemm, "GPU 1": gemm / 2},
        "gemm TFLOP/s after 120 s on CPU": {"GPU 0": gemm, "GPU 1": gemm / 2},
        "memory GB/s after 10 s on CPU": {"GPU 0": memory, "GPU 1": memory},
    }
    assert "6.554e-05 GB/s" in stages["all-reduce"].detail
    peer = {"gemm TFLOP/s after 30 s on CPU": {"GPU 0": gemm, "GPU 1": gemm}}
    assert [one.subject for one in slower_than_peers(exam.result.speeds, [peer, peer])] == ["GPU 1"]


def test_one_wrong_bit_fails_its_gpu_though_another_crashed(make_exam):
    exam = make_exam(2, interpreter=ON_CPU)
    stages = exam({"FAULTS": "gemm:0:crash gemm:1:wrong"})
    (sighting,) = stages["gemm"].sightings
    assert (stages["gemm"].result, sighting.rule, sighting.subject) == ("failed", "gpu-wrong", "GPU 1")
    assert sighting.evidence == ("gemm: 1 wrong value",)
    assert (stages["memory"].result, exam.result.speeds) == ("not-run", {})


def test_the_first_node_of_a_pair_reports_wrong_values_that_only_the_second_saw(make_exam):
    exam = make_exam(1, interpreter=ON_CPU)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {**LOOPBACK, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GPUPOOL_NNODES": "2"}
    env["FAULTS"] = "all-reduce:1:wrong"
    with exam.started(env | {"GPUPOOL_NODE_RANK": "1"}, is_pair=True) as second:
        (stage,) = exam(env | {"GPUPOOL_NODE_RANK": "0"}, is_pair=True).values()
        exam.finish(second)
    assert (stage.name, stage.result, stage.sightings[0].rule) == ("pair", "failed", "all-reduce-wrong")


def test_a_copy_that_loses_a_bit_is_found(program, monkeypatch, capsys):
    torch = program.torch
    monkeypatch.setattr(torch.Tensor, "copy_", torch.Tensor.copy_)
    spoil(torch.Tensor, "copy_", 4, lambda target, *_: target)
    gpu = Cpu(torch)
    program.sustain(gpu, program.copies(gpu), [10])
    assert json.loads(capsys.readouterr().out) == {"wrong": 1}


@pytest.mark.parametrize("error", [float("nan"), 3.0])
def test_a_gpu_that_always_gives_the_same_wrong_product_is_found(program, monkeypatch, error):
    torch, real = program.torch, program.torch.matmul
    monkeypatch.setattr(torch, "matmul", lambda *factors, **options: real(*factors, **options).add_(error))
    assert next(program.products(Cpu(torch)))[1] > 0


def test_the_probe_names_the_model_and_the_count(program, monkeypatch, capsys):
    monkeypatch.setenv("LOCAL_RANK", "0")
    program.main("probe", [], lambda _: Cpu(program.torch))
    assert json.loads(capsys.readouterr().out) == cpu_torch.PROBED


def test_the_product_itself_never_takes_a_cpu_for_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    answer = find_pytorch(ExamPlan(gpus=1, depth="quick", python=sys.executable))
    assert answer.startswith("no PyTorch can use the GPUs")
    assert "CUDA" in answer
