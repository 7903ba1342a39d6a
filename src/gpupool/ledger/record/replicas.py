"""Tells an endpoint's runs from those of a job that had its name before or after it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from gpupool.domain.units import SECOND_MS
from gpupool.ledger.record.facts import RunFact, Span

_SLACK_MS = SECOND_MS
"""Submissions are dated a little ahead to keep their order, so a cluster's ticket can seem the older."""
_FIELDS_OF = attrgetter(*(field.name for field in fields(RunFact)))


class EndpointLife(NamedTuple):
    """From an `apply` to its `stop`. No other workload of the project has its name meanwhile."""

    project: str
    name: str
    start_ms: int
    end_ms: int | None

    def covers(self, at_ms: int) -> bool:
        return self.start_ms - _SLACK_MS <= at_ms and (self.end_ms is None or at_ms < self.end_ms)


@dataclass(frozen=True, slots=True)
class ReplicaFact(RunFact):
    """Never recorded: a cluster's accounting has a replica as a job like any other."""


def with_replicas_marked(spans: Sequence[Span], lives: Iterable[EndpointLife]) -> Sequence[Span]:
    by_name: dict[tuple[str, str], list[EndpointLife]] = {}
    for life in lives:
        by_name.setdefault((life.project, life.name), []).append(life)

    def marked(span: Span) -> Span:
        if isinstance(run := span.fact, RunFact):
            for life in by_name.get((run.project, run.workload), ()):
                if life.covers(run.submitted_ms or span.start_ms):
                    return span._replace(fact=ReplicaFact(*_FIELDS_OF(run)))
        return span

    names = {name for _, name in by_name}
    return (
        [marked(one) if getattr(one.fact, "workload", "") in names else one for one in spans]
        if names
        else spans
    )
