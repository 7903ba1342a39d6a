"""How the acceptance test is started."""

import sys

import msgspec

from gpupool.domain.health.acceptance import ExamPlan


def exam_command(plan: ExamPlan) -> tuple[str, ...]:
    """This interpreter is at the same path on every node, since every run's runner is started by it."""
    return sys.executable, "-I", "-X", "utf8", "-m", str(__package__), msgspec.json.encode(plan).decode()
