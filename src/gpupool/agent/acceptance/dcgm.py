"""NVIDIA's own diagnostic."""

import re
import shutil
from dataclasses import replace

from gpupool.agent.acceptance.children import Ending, Program, run_one
from gpupool.agent.acceptance.depths import EFFORTS
from gpupool.agent.acceptance.outcome import Outcome, could_not_run
from gpupool.domain.errors import InvalidInput
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.domain.units import count_of
from gpupool.health.dcgm import HARDWARE_TESTS
from gpupool.health.examination import Check, Symptom, not_run

_TEST_FAILED, _ISOLATE, _ALREADY_RUNNING = 226, 205, 217
_STILL_BUSY = re.compile(r"nvbandwidth: .*memory copy utilization .* is greater than", re.I)


def run_dcgm(plan: ExamPlan) -> Outcome:
    if (dcgmi := shutil.which("dcgmi")) is None:
        return could_not_run("dcgmi is not on PATH")
    effort = EFFORTS[plan.depth]
    ending = run_one(Program([dcgmi, "diag", "-r", str(effort.dcgm_level), "-j"]), effort.dcgm_timeout_s)
    if ending.status == _ALREADY_RUNNING:
        return could_not_run("DCGM is running another diagnostic")
    try:
        checks = _checks_in(ending)
    except InvalidInput as error:
        return could_not_run(error.message, has_broken_off=True)
    is_explained = ending.status in (_TEST_FAILED, _ISOLATE) and any(check.symptoms for check in checks)
    has_broken_off = ending.status != 0 and not is_explained
    if has_broken_off:
        checks.append(not_run("DCGM", f"dcgmi {ending.how}", is_essential=True))
    if any(check.name == HARDWARE_TESTS for check in checks):
        checks.append(not_run("DCGM", "DCGM ran none of its hardware tests", is_essential=True))
    ran = count_of(sum(check.has_run for check in checks), "test")
    return Outcome(checks, f"{ran} at level {effort.dcgm_level}", has_broken_off=has_broken_off)


def _checks_in(ending: Ending) -> list[Check]:
    from gpupool.readers.health.dcgm_json import MARK, dcgm_checks
    from gpupool.readers.origin import Origin

    if not MARK.search(ending.output):
        raise InvalidInput(ending.explained("dcgmi gave no results, and"))
    checks = dcgm_checks(ending.output, Origin("dcgmi's output"))
    return [replace(check, symptoms=list(map(_excused, check.symptoms))) for check in checks]


def _excused(symptom: Symptom) -> Symptom:
    """DCGM 4.5.0 fails a healthy GPU for being busy with DCGM's own test of a moment before."""
    is_false_alarm = all(map(_STILL_BUSY.match, symptom.evidence))
    return symptom._replace(rule="dcgm-warning") if is_false_alarm else symptom
