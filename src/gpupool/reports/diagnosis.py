"""A diagnosis for a terminal: the verdict, its evidence, and what was checked."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from gpupool.domain.health.diagnosis import Diagnosis, HealthFinding
from gpupool.domain.health.rule import Action
from gpupool.domain.units import count_of
from gpupool.reports.tables import printable, table

_ADVICE = {
    Action.RESTART_JOB: "Restart the job that was hit. The node can stay in service.",
    Action.TEST: "Drain the node and test it.",
    Action.RESET: "Drain the node and reset the GPU. Where that is not possible, reboot.",
    Action.REBOOT: "Drain the node, reboot it and test it. Replace it if the fault returns.",
    Action.REPLACE: "Drain the node and have it repaired or replaced.",
}
_URGENCIES = {
    "now": "Stop its work now.",
    "after-checkpoint": "Its jobs can save their work first.",
    "when-idle": "That can wait until it is idle.",
}
_RESULT_STYLES = {"passed": "green", "warned": "yellow", "failed": "red", "not-run": "yellow"}
_MOST_SUBJECTS = 8


def diagnosis_page(diagnosis: Diagnosis) -> RenderableType:
    has_sources = len({check.source for check in diagnosis.checks}) > 1
    rows = [
        [
            *[check.source] * has_sources,
            *(check.name, Text(check.result.replace("-", " "), _RESULT_STYLES[check.result]), check.detail),
        ]
        for check in diagnosis.checks
    ]
    checks = table([*["source"] * has_sources, "check", "result", "detail"], rows)
    return Group(_verdict(diagnosis), *_findings(diagnosis.findings), Text(), checks)


def _verdict(diagnosis: Diagnosis) -> Text:
    heeded = [one for one in diagnosis.findings if not one.is_observed]
    if diagnosis.action is not Action.NONE:
        urgencies = [
            words for urgency, words in _URGENCIES.items() if any(one.urgency == urgency for one in heeded)
        ]
        advice, style = " ".join([_ADVICE[diagnosis.action], *urgencies[:1]]), "bold red"
    elif not diagnosis.is_conclusive:
        advice, style = "Inconclusive: no fault was found, but not all could be checked.", "bold yellow"
    elif any(not one.is_harmless for one in diagnosis.findings):
        advice, style = "The node can stay in service, but see below.", "bold yellow"
    else:
        advice, style = "No fault was found.", "bold green"
    return Text.assemble((f"{diagnosis.action}: ", style), advice)


def _findings(findings: Sequence[HealthFinding]) -> Iterator[RenderableType]:
    """Parts that show the same are named together."""
    for _, alike in groupby(findings, lambda one: (one.source, one.node, one.rule, one.evidence)):
        first, *others = alike
        subjects = [one.subject for one in (first, *others)]
        if len(subjects) > _MOST_SUBJECTS:
            subjects[_MOST_SUBJECTS:] = [f"and {len(subjects) - _MOST_SUBJECTS} more"]
        action = f"{first.action}{', only observed' if first.is_observed else ''}"
        where = printable(f"{first.node or ''} {', '.join(subjects)}".strip())
        yield Text()
        yield Text.assemble((printable(first.rule), "bold"), f" ({action}) on {where}: {first.meaning}")
        for evidence in first.evidence:
            yield Padding(Text(printable(" ".join(evidence.split()))), (0, 0, 0, 2), expand=False)
        if first.line is not None:
            amounts = f"{count_of(first.count, 'line')} in {count_of(first.bursts, 'burst')}"
            yield Text(printable(f"  from {first.source}:{first.line}; {amounts}"), "dim")
