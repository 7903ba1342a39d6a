"""Judges the results of `dcgmi diag`. A failed test does not mean a broken GPU."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpupool.domain.units import count_of
from gpupool.health.examination import Check, Symptom, not_run

HARDWARE_TESTS = "DCGM hardware tests"

_REMAP_FAILURE, _PERSISTENCE_MODE = 80, 29
_BY_SEVERITY = {1: "dcgm-warning", 2: "dcgm-isolate", 5: "dcgm-setting", 6: "dcgm-reset"}
_OF_SETTINGS = re.compile("persistence|environment|permissions|processes|library|(black|deny)list", re.I)
_NO_TIME_THROTTLED = re.compile(r"thermal violations totaling 0\.0+ seconds", re.I)
_HARDWARE_CATEGORIES = ("integration", "hardware", "stress")


class Complaint(NamedTuple):
    text: str
    error_id: int | None = None
    severity: int | None = None


class Result(NamedTuple):
    subject: str
    status: str
    """In lower case."""
    complaints: Sequence[Complaint] = ()


class Test(NamedTuple):
    category: str
    name: str
    results: Sequence[Result]


def check_diag(tests: Sequence[Test], runtime_error: str | None) -> list[Check]:
    """Some tests are skipped on most machines. A run in which all of the hardware's are shows nothing."""
    hardware = [test for test in tests if test.category.lower() in _HARDWARE_CATEGORIES]
    is_essential = not any(map(_ran, hardware or tests))
    checks = [
        Check(f"DCGM {test.name}", _summary(test), [*_symptoms(test)])
        if _ran(test)
        else not_run(f"DCGM {test.name}", "it was skipped", is_essential)
        for test in tests
    ]
    if runtime_error or not tests:
        checks.append(not_run("DCGM", runtime_error or "it lists no tests", is_essential=True))
    elif not hardware:
        checks.append(not_run(HARDWARE_TESTS, "level 1 looks at the software alone"))
    return checks


def _ran(test: Test) -> list[Result]:
    return [result for result in test.results if result.status in ("pass", "fail", "warn")]


def _summary(test: Test) -> str:
    ran = _ran(test)
    skipped = len(test.results) - len(ran)
    passed = sum(result.status == "pass" for result in ran)
    return f"Pass in {passed} of {count_of(len(ran), 'result')}{f'; {skipped} skipped' if skipped else ''}"


def _symptoms(test: Test) -> Iterator[Symptom]:
    for result in test.results:
        if result.status in ("fail", "warn"):
            by_rule: dict[str, list[str]] = {}
            for complaint in result.complaints or [
                Complaint(f"{result.status.title()}, with no reason given")
            ]:
                by_rule.setdefault(_rule(test, result, complaint), []).append(
                    f"{test.name}: {complaint.text}"
                )
            yield from (Symptom(rule, result.subject, evidence) for rule, evidence in by_rule.items())


def _rule(test: Test, result: Result, complaint: Complaint) -> str:
    # DCGM asks for a reset here, which cannot help.
    if complaint.error_id == _REMAP_FAILURE:
        return "memory-unrepairable"
    if _NO_TIME_THROTTLED.search(complaint.text):
        return "dcgm-warning"
    if complaint.error_id == _PERSISTENCE_MODE or _OF_SETTINGS.search(test.name):
        return "dcgm-setting"
    if complaint.severity is not None and complaint.severity in _BY_SEVERITY:
        return _BY_SEVERITY[complaint.severity]
    return "dcgm-unexplained" if result.status == "fail" else "dcgm-warning"
