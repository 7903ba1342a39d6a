"""Matrix products and memory copies. All GPUs work at once, which also tries the node's power and cooling."""

import os
from collections.abc import Sequence

from gpupool.agent.acceptance.depths import EFFORTS, START_TIMEOUT_S
from gpupool.agent.acceptance.outcome import Outcome, could_not_run
from gpupool.agent.acceptance.pytorch import Answer, PyTorch
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.units import count_of
from gpupool.health.examination import Check, Symptom, not_run


def run_gemm(plan: ExamPlan, pytorch: PyTorch | str) -> Outcome:
    return _load("gemm", "TFLOP/s", EFFORTS[plan.depth].gemm_marks_s, plan.gpus, pytorch)


def run_memory(plan: ExamPlan, pytorch: PyTorch | str) -> Outcome:
    return _load("memory", "GB/s", EFFORTS[plan.depth].memory_marks_s, plan.gpus, pytorch)


def _load(task: str, unit: str, marks_s: Sequence[int], gpus: int, pytorch: PyTorch | str) -> Outcome:
    if isinstance(pytorch, str):
        return could_not_run(pytorch)
    answers = pytorch.run([task, *marks_s], [{}] * gpus, marks_s[-1] + START_TIMEOUT_S)
    by_gpu = dict(zip(_gpu_names(gpus), answers, strict=True))
    checks = [_check(task, gpu, answer) for gpu, answer in by_gpu.items()]
    if any(answer.wrong != 0 for answer in answers):
        # The others had the node's power and cooling to themselves, so their speeds compare with nothing.
        return Outcome(checks, has_broken_off=not all(check.has_run for check in checks))
    speeds = {
        f"{task} {unit} after {mark_s} s on {pytorch.model}": {
            gpu: fact.speed
            for gpu, answer in by_gpu.items()
            for fact in answer.facts
            if fact.mark_s == mark_s
        }
        for mark_s in marks_s
    }
    last = ", ".join(f"{speed:.4g}" for speed in [*speeds.values()][-1].values())
    return Outcome(
        checks, f"right values for {marks_s[-1]} s on {count_of(gpus, 'GPU')}, at {last} {unit}", speeds
    )


def _check(task: str, gpu: str, answer: Answer) -> Check:
    if answer.wrong is None:
        return not_run(gpu, answer.problem(gpu), is_essential=True)
    evidence = [f"{task}: {count_of(answer.wrong, 'wrong value')}"]
    return Check(gpu, task, [Symptom("gpu-wrong", gpu, evidence)] if answer.wrong else [])


def _gpu_names(gpus: int) -> list[str]:
    visible = [one.strip() for one in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if one.strip()]
    names = visible[:gpus] if len(set(visible[:gpus])) == gpus else range(gpus)
    return [f"GPU {name}" for name in names]
