"""How an acceptance test's checks become its result, and how that travels in its log."""

import math
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gpupool.domain.health.acceptance import ExamResult, StageResult
from gpupool.domain.health.report import Sighting
from gpupool.domain.health.rule import Action, Rule
from gpupool.domain.health.rules import default_rule
from gpupool.domain.printable import printable
from gpupool.health.examination import MOST_EVIDENCE, MOST_EVIDENCE_LENGTH, Check, Symptom

STAGES = ("inventory", "dcgm", "gemm", "memory", "all-reduce", "pair")

_MARK = "gpupool-acceptance-result: "
_MOST_RESULT_BYTES = 256 * 1024
_MOST_SIGHTINGS_BYTES = 24 * 1024
"""Of one stage, so that the whole log stays far under a mebibyte."""
_MOST_CANDIDATES = 8
_MOST_DETAIL, _MOST_WORD = 600, 255
_MOST_MEASURES, _MOST_PARTS = 16, 64


def stage_of(name: str, checks: Sequence[Check], detail: str) -> StageResult:
    """By the rules as they are before a site changes any. Evidence counts even if the rest did not run."""
    symptoms = [symptom for check in checks for symptom in check.symptoms]
    sightings = _worst_that_fit([_sighting(symptom) for symptom in symptoms])
    if faults := [one for one in sightings if _drains(one)]:
        said = "; ".join(f"{one.rule} of {one.subject}" for one in faults)
        return StageResult(name, "failed", plain_line(said, _MOST_DETAIL), sightings)
    gaps = [check.detail for check in checks if check.is_essential and not check.has_run]
    if gaps or not any(check.has_run for check in checks):
        why = "; ".join(dict.fromkeys(gaps)) or "nothing could be checked"
        return StageResult(name, "not-run", plain_line(why, _MOST_DETAIL), sightings)
    return StageResult(name, "passed", plain_line(detail, _MOST_DETAIL), sightings)


def is_grave(stage: StageResult) -> bool:
    """No more load should be put on the node, and none could change what becomes of it."""
    rules = [_rule(one) for one in stage.sightings if _drains(one)]
    return any(rule.urgency == "now" or rule.action is Action.REPLACE for rule in rules)


def result_line(result: ExamResult) -> str:
    return _MARK + msgspec.json.encode(result).decode()


def read_result(log: bytes) -> ExamResult | None:
    """The last whole result in the log. A node's word is not trusted to be well-formed."""
    marked = (line.partition(_MARK.encode())[2] for line in reversed(log.split(b"\n")))
    for _, text in zip(range(_MOST_CANDIDATES), filter(None, marked), strict=False):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            result = msgspec.json.decode(text[:_MOST_RESULT_BYTES], type=ExamResult)
            names = [stage.name for stage in result.stages]
            if names and len(set(names) & set(STAGES)) == len(names):
                return replace(result, stages=tuple(map(_vetted, result.stages)), speeds=_speeds(result))
    return None


def plain_line(text: str, most: int) -> str:
    """It cannot pass for a result."""
    return printable(text[:most], " ").replace(_MARK.strip(), "").strip()


def _vetted(stage: StageResult) -> StageResult:
    known = [one for one in stage.sightings if one.rule.isprintable() and default_rule(one.rule)]
    sightings = _worst_that_fit([_sighting(Symptom(one.rule, one.subject, one.evidence)) for one in known])
    if stage.result == "failed" and not sightings:
        return StageResult(stage.name, "not-run", "it failed by no rule that this version of gpupool knows")
    return replace(stage, detail=plain_line(stage.detail, _MOST_DETAIL), sightings=sightings)


def _speeds(result: ExamResult) -> dict[str, dict[str, float]]:
    return {
        plain_line(measure, _MOST_WORD): {
            plain_line(part, _MOST_WORD): speed
            for part, speed in list(by_part.items())[:_MOST_PARTS]
            if 0 < speed < math.inf
        }
        for measure, by_part in list(result.speeds.items())[:_MOST_MEASURES]
    }


def _sighting(symptom: Symptom) -> Sighting:
    evidence = tuple(plain_line(line, MOST_EVIDENCE_LENGTH) for line in symptom.evidence[:MOST_EVIDENCE])
    return Sighting(symptom.rule, plain_line(symptom.subject, _MOST_WORD), evidence)


def _worst_that_fit(sightings: Sequence[Sighting]) -> tuple[Sighting, ...]:
    kept, room = [], _MOST_SIGHTINGS_BYTES
    for one in sorted(sightings, key=lambda one: (-_rule(one).action.rank, _rule(one).urgency != "now")):
        if (room := room - len(msgspec.json.encode(one))) < 0:
            break
        kept.append(one)
    return tuple(kept)


def _drains(sighting: Sighting) -> bool:
    return _rule(sighting).action.rank >= Action.TEST.rank


def _rule(sighting: Sighting) -> Rule:
    rule = default_rule(sighting.rule)
    assert rule is not None, sighting.rule
    return rule
