"""From what a check saw to faults, by the site's rules."""

from collections.abc import Iterable
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.domain.health.repair import Fault
from gpupool.domain.health.report import Sighting
from gpupool.domain.health.rules import default_rule
from gpupool.domain.printable import printable
from gpupool.health.examination import Check, Examination, Symptom
from gpupool.health.verdict import diagnose


class Judged(NamedTuple):
    faults: list[Fault]
    """Those that call for a drain, the gravest first."""
    notices: list[Fault]
    """Warnings, and what is only observed."""


def judge(pool: Pool, sightings: Iterable[Sighting], are_conditions: bool = False) -> Judged:
    """A newer agent may know rules that this control plane does not. They are passed over."""
    judged = Judged([], [])
    for one in sightings:
        if default_rule(one.rule) is None:
            continue
        check = Check("", "", [Symptom(one.rule, printable(one.subject), [*map(printable, one.evidence)])])
        (found,) = diagnose([Examination("", [check])], pool.spec.health).findings
        fault = Fault(
            printable(found.rule),
            found.action,
            found.urgency or "when-idle",
            found.meaning,
            pool.now_ms - min(one.age_ms, pool.now_ms),
            found.subject,
            tuple(found.evidence),
            are_conditions,
        )
        if not found.is_harmless:
            is_enforced = found.urgency and not found.is_observed and not _is_owners_affair(pool, found.rule)
            (judged.faults if is_enforced else judged.notices).append(fault)
    judged.faults.sort(key=lambda fault: fault.gravity, reverse=True)
    return judged


def expected_of(pool: Pool, name: str) -> dict[str, int]:
    node = pool.nodes[name]
    site = pool.spec.health.expect.get(node.gpu_type)
    return {"gpus": len(node.gpu_ids)} | (site.model_dump(exclude_none=True) if site else {})


def _is_owners_affair(pool: Pool, rule: str) -> bool:
    """A pool of one machine has nowhere to move work to, and a workstation's disk is often nearly full."""
    return rule == "disk-full" and not pool.is_on_cluster and rule not in pool.spec.health.rules
