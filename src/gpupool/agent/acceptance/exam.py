"""The stages in their order, and when the rest are left out."""

import traceback
from collections.abc import Callable
from functools import cache

from gpupool.agent.acceptance.all_reduce import run_all_reduce, run_pair
from gpupool.agent.acceptance.dcgm import run_dcgm
from gpupool.agent.acceptance.inventory import take_inventory
from gpupool.agent.acceptance.loads import run_gemm, run_memory
from gpupool.agent.acceptance.outcome import Outcome, could_not_run
from gpupool.agent.acceptance.pytorch import find_pytorch
from gpupool.agent.acceptance.site_environment import adopt_environment_of
from gpupool.domain.health.acceptance import ExamPlan, ExamResult, StageResult
from gpupool.domain.units import count_of
from gpupool.health.acceptance import is_grave, plain_line, stage_of


def examine(plan: ExamPlan) -> ExamResult:
    where = "each of two nodes" if plan.is_pair else "one node"
    _say(f"A {plan.depth} acceptance test of {count_of(plan.gpus, 'GPU')} on {where}")
    why_not = "the GPUs are virtual" if plan.is_virtual else None
    if plan.python and not plan.is_virtual and (problem := adopt_environment_of(plan.python)):
        _say(f"health.tests.python gave no environment: {problem}")
    stages, speeds, is_conclusive = [], dict[str, dict[str, float]](), True
    for name, run in _stages(plan).items():
        if why_not:
            stage = StageResult(name, "not-run", why_not)
        else:
            _say(f"{name}: running")
            outcome = _with_aftermath(plan, _guarded(run))
            stage = stage_of(name, outcome.checks, outcome.detail)
            speeds |= outcome.speeds
            if is_grave(stage):
                why_not = f"the test ended early, since {name} failed"
            elif name == "inventory" and stage.result == "not-run":
                why_not, is_conclusive = "the inventory could not be taken", False
        _tell(stage)
        stages.append(stage)
    return ExamResult(stages=tuple(stages), is_conclusive=is_conclusive, speeds=speeds)


def _stages(plan: ExamPlan) -> dict[str, Callable[[], Outcome]]:
    pytorch = cache(lambda: find_pytorch(plan))
    if plan.is_pair:
        return {"pair": lambda: run_pair(plan, pytorch())}
    return {
        "inventory": lambda: take_inventory(plan),
        "dcgm": lambda: run_dcgm(plan),
        "gemm": lambda: run_gemm(plan, pytorch()),
        "memory": lambda: run_memory(plan, pytorch()),
        "all-reduce": lambda: run_all_reduce(plan, pytorch),
    }


def _guarded(run: Callable[[], Outcome]) -> Outcome:
    """What earlier stages have found must still be reported."""
    try:
        return run()
    except Exception as error:
        traceback.print_exc()
        return could_not_run(f"{type(error).__name__}: {error}")


def _with_aftermath(plan: ExamPlan, outcome: Outcome) -> Outcome:
    """A crash proves nothing by itself. A GPU that is lost after it, or wants a reset, does."""
    if not outcome.has_broken_off or plan.is_pair:
        return outcome
    since = [check for check in _guarded(lambda: take_inventory(plan)).checks if check.symptoms]
    return outcome._replace(checks=[*outcome.checks, *since])


def _tell(stage: StageResult) -> None:
    _say(f"{stage.name}: {stage.result}: {stage.detail}")
    for sighting in stage.sightings:
        _say(f"- {sighting.rule} of {sighting.subject}: {'; '.join(sighting.evidence)}")


def _say(text: str) -> None:
    print(plain_line(text, 1000), flush=True)
