"""The first stage: what the node has, and what its driver, ports and disk say of themselves."""

import os
from pathlib import Path

from gpupool.agent.acceptance.depths import DRIVER_TIMEOUT_S
from gpupool.agent.acceptance.outcome import Outcome
from gpupool.agent.health.node_root import ROOT_VARIABLE
from gpupool.agent.health.this_node import examine_this_node
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.health.rules import SCRIPT_PREFIX
from gpupool.domain.specs.health import Expected, Health
from gpupool.health.profiles import Profiles

_OF_THE_AGENT = ("kernel log", "scripts", SCRIPT_PREFIX)
"""The log's old lines say nothing of the node as it is now, and a site's scripts may need root."""


def profiles_of(plan: ExamPlan) -> Profiles:
    expected = Expected.model_validate({"gpus": plan.gpus, **plan.expected})
    return Profiles(Health(expect={"tested": expected}), "tested")


def take_inventory(plan: ExamPlan) -> Outcome:
    root = Path(os.environ.get(ROOT_VARIABLE) or "/")
    examination = examine_this_node(root, profiles_of(plan), 0, DRIVER_TIMEOUT_S)
    checks = [check for check in examination.checks if not check.name.startswith(_OF_THE_AGENT)]
    return Outcome(checks, "; ".join(f"{check.name}: {check.detail}" for check in checks if check.has_run))
