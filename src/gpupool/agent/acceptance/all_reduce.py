"""The all-reduce between a node's GPUs, and between those of two nodes."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from gpupool.agent.acceptance.children import Program, run_one
from gpupool.agent.acceptance.depths import ALL_REDUCE_TIMEOUT_S, EFFORTS
from gpupool.agent.acceptance.inventory import profiles_of
from gpupool.agent.acceptance.outcome import Outcome, could_not_run
from gpupool.agent.acceptance.pytorch import Answer, PyTorch
from gpupool.domain.errors import InvalidInput
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.units import count_of
from gpupool.health.all_reduce import SPEED, Row, Run, check_all_reduce
from gpupool.health.examination import Check


def run_all_reduce(plan: ExamPlan, find_pytorch: Callable[[], PyTorch | str]) -> Outcome:
    if plan.gpus < 2:
        return could_not_run("it takes two GPUs or more")
    if program := shutil.which("all_reduce_perf"):
        return _by_nccl_tests(plan, program)
    if isinstance(pytorch := find_pytorch(), str):
        return could_not_run(f"all_reduce_perf is not on PATH, and {pytorch}")
    with tempfile.TemporaryDirectory() as folder:
        meeting = {"GPUPOOL_MEETING": f"file://{folder}/meeting"}
        return _by_pytorch(plan, pytorch, ["this node"], 0, meeting, "all GPUs")


def run_pair(plan: ExamPlan, pytorch: PyTorch | str) -> Outcome:
    """By PyTorch alone, since nccl-tests needs MPI across nodes."""
    rank = os.environ.get("GPUPOOL_NODE_RANK")
    if os.environ.get("GPUPOOL_NNODES") != "2" or rank not in ("0", "1"):
        return could_not_run("it takes a job of two nodes")
    if isinstance(pytorch, str):
        return could_not_run(pytorch)
    # Between just two nodes, other algorithms send so little over the network that they hide its faults.
    env = {"GPUPOOL_MEETING": "env://", "NCCL_ALGO": "RING"}
    return _by_pytorch(plan, pytorch, ["first node", "second node"], int(rank), env, "both nodes")


def _by_nccl_tests(plan: ExamPlan, program: str) -> Outcome:
    from gpupool.readers.health.nccl_output import NcclOutput
    from gpupool.readers.origin import Origin

    # It leaves out by itself a size that the GPUs have no room for.
    sizes, rounds = ["-b", "1G", "-e", "4G", "-f", "2"], str(EFFORTS[plan.depth].all_reduce_rounds)
    command = [program, *sizes, "-g", str(plan.gpus), "-n", rounds, "-c", "1"]
    ending = run_one(Program(command), ALL_REDUCE_TIMEOUT_S)
    output = NcclOutput(Origin("all_reduce_perf's output"), profiles_of(plan))
    try:
        for number, line in enumerate(ending.output.splitlines(), 1):
            output.read(line, number)
    except InvalidInput as error:
        return could_not_run(error.message)
    checks = output.checks()
    is_wrong = any(one.rule == "all-reduce-wrong" for check in checks for one in check.symptoms)
    if not is_wrong and (ending.status != 0 or not checks):
        return could_not_run(
            ending.explained("all_reduce_perf gave no whole table, and"), has_broken_off=True
        )
    return _outcome(checks, "all GPUs")


def _by_pytorch(
    plan: ExamPlan,
    pytorch: PyTorch,
    nodes: Sequence[str],
    node_rank: int,
    env: Mapping[str, str],
    subject: str,
) -> Outcome:
    ranks = [node for node in nodes for _ in range(plan.gpus)]
    envs = [
        {**env, "RANK": str(node_rank * plan.gpus + index), "WORLD_SIZE": str(len(ranks))}
        for index in range(plan.gpus)
    ]
    answers = pytorch.run(["all-reduce", EFFORTS[plan.depth].all_reduce_rounds], envs, ALL_REDUCE_TIMEOUT_S)
    results = [fact for answer in answers for fact in answer.facts if fact.wrong is not None]
    wrong = max((fact.wrong or 0 for fact in results), default=0)
    if not wrong and len(results) < plan.gpus:
        return could_not_run(_first_to_fail(answers).problem("the all-reduce"), has_broken_off=True)
    row = Row(results[0].size_bytes, float(f"{min(fact.speed for fact in results):.4g}"), bool(wrong))
    run = Run(ranks, pytorch.model, [row], count_of(wrong, "wrong value"), are_bounds_kept=not wrong)
    return _outcome(check_all_reduce(run, profiles_of(plan)), subject)


def _first_to_fail(answers: Sequence[Answer]) -> Answer:
    return next((answer for answer in answers if answer.ending.status), answers[0])


def _outcome(checks: Sequence[Check], subject: str) -> Outcome:
    """Right values pass it where no floor is known for its speed, and it then says so."""
    judged = [
        replace(
            check,
            is_essential=check.is_essential and check.name != SPEED,
            symptoms=[symptom._replace(subject=subject) for symptom in check.symptoms],
        )
        for check in checks
    ]
    return Outcome(judged, "; ".join(f"{check.name}: {check.detail}" for check in checks))
