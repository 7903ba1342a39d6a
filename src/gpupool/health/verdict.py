"""From symptoms to a verdict, by the rules as a site has them. The worst decides, not the last."""

from collections.abc import Sequence

from gpupool.domain.health.diagnosis import CheckView, Diagnosis, HealthFinding, Result
from gpupool.domain.health.rule import Action, Rule
from gpupool.domain.health.rules import default_rule
from gpupool.domain.specs.health import Health, RuleChange
from gpupool.health.examination import MOST_EVIDENCE, MOST_EVIDENCE_LENGTH, Check, Examination, Symptom


def diagnose(examinations: Sequence[Examination], site: Health) -> Diagnosis:
    findings, views = [], []
    for examination in examinations:
        for check in examination.checks:
            own = [_finding(symptom, examination.source, site) for symptom in check.symptoms]
            findings += own
            result = _result(check, own)
            views.append(
                CheckView(source=examination.source, name=check.name, result=result, detail=check.detail)
            )
    findings.sort(key=lambda one: (one.is_observed, -one.action.rank, one.is_harmless))
    checks = [check for examination in examinations for check in examination.checks]
    return Diagnosis(
        action=findings[0].action if findings and not findings[0].is_observed else Action.NONE,
        findings=findings,
        checks=views,
        is_conclusive=any(one.has_run for one in checks)
        and all(one.has_run for one in checks if one.is_essential),
        warnings=[warning for examination in examinations for warning in examination.warnings],
    )


def _rule_of(name: str, site: Health) -> tuple[Rule, RuleChange]:
    """A code without a rule of its own follows the site's change to `xid-other` or `sxid-other`."""
    rule, general = default_rule(name), f"{name.partition('-')[0]}-other"
    assert rule is not None, name
    change = site.rules.get(name) or (site.rules.get(general) if rule is default_rule(general) else None)
    return rule, change or RuleChange()


def _finding(symptom: Symptom, source: str, site: Health) -> HealthFinding:
    rule, change = _rule_of(symptom.rule, site)
    action = change.action or rule.action
    return HealthFinding(
        rule=symptom.rule,
        action=action,
        urgency=(change.urgency or rule.urgency) if action.rank >= Action.TEST.rank else None,
        meaning=rule.meaning,
        source=source,
        node=symptom.node,
        subject=symptom.subject,
        evidence=[one[:MOST_EVIDENCE_LENGTH] for one in symptom.evidence[:MOST_EVIDENCE]],
        line=symptom.line,
        count=symptom.times,
        bursts=symptom.bursts,
        is_observed=change.mode == "observe",
        is_harmless=rule.is_harmless and action is Action.NONE,
    )


def _result(check: Check, findings: Sequence[HealthFinding]) -> Result:
    if any(one.action is not Action.NONE for one in findings):
        return "failed"
    if not all(one.is_harmless for one in findings):
        return "warned"
    return "passed" if check.has_run else "not-run"
