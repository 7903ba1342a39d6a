"""How often a job should save, if its nodes fail at random and each fault stops all of it."""

from collections.abc import Sequence
from math import ceil, exp, expm1, sqrt

from gpupool.domain.units import HOUR_MS
from gpupool.domain.views.reliability import CheckpointAdvice
from gpupool.ledger.reliability.question import ReliabilityQuestion

_STEP = 8
"""From one size of job to the next, where none is asked for."""


def best_interval_ms(mtbf_ms: float, checkpoint_ms: float) -> float:
    """Young's square root, with Daly's terms for a checkpoint that is not short beside the MTBF."""
    if (ratio := checkpoint_ms / (2 * mtbf_ms)) >= 1:
        return mtbf_ms
    return sqrt(2 * checkpoint_ms * mtbf_ms) * (1 + sqrt(ratio) / 3 + ratio / 9) - checkpoint_ms


def efficiency(interval_ms: float, mtbf_ms: float, checkpoint_ms: float, restart_ms: float) -> float:
    """An interval's work over the time that it is expected to take, in a form that cannot overflow."""
    attempt = (interval_ms + checkpoint_ms) / mtbf_ms
    return interval_ms / mtbf_ms * exp(-restart_ms / mtbf_ms - attempt) / -expm1(-attempt)


def checkpoint_advice(
    node_mtbf_ms: float, node_gpus: float, fleet_gpus: float, question: ReliabilityQuestion
) -> list[CheckpointAdvice]:
    """A job is taken to fill whole nodes of the mean size."""
    checkpoint_ms, advice = question.checkpoint_ms, []
    size = max(1, round(node_gpus))
    for gpus in dict.fromkeys(question.job_gpus or _sizes(size, max(1, round(fleet_gpus / size)))):
        nodes = ceil(gpus / size)
        mtbf_ms = node_mtbf_ms / nodes
        interval_ms = best_interval_ms(mtbf_ms, checkpoint_ms)
        advice.append(
            CheckpointAdvice(
                gpus=gpus,
                nodes=nodes,
                mtbf_hours=mtbf_ms / HOUR_MS,
                interval_hours=interval_ms / HOUR_MS,
                efficiency=efficiency(interval_ms, mtbf_ms, checkpoint_ms, question.restart_ms),
            )
        )
    return advice


def _sizes(node_gpus: int, nodes: int) -> Sequence[int]:
    steps = (_STEP**power for power in range(nodes.bit_length()))
    return [*(node_gpus * step for step in steps if step < nodes), node_gpus * nodes]
