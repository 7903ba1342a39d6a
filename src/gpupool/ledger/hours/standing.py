"""Which hours were within a team's quota and which were borrowed, by the policy's rule 3."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpupool.ledger.hours.sheet import Amounts
from gpupool.ledger.periods import Period, cut
from gpupool.ledger.record.facts import RunFact, Span, clip
from gpupool.ledger.stretches import stretches


@dataclass(frozen=True, slots=True)
class Quotas:
    """In force until the next. With no teams there are no quotas, and work is neither own nor borrowed."""

    since_ms: int
    teams: dict[str, int | dict[str, int]]

    def of(self, team: str, gpu_type: str | None) -> int:
        quota = self.teams.get(team, 0)
        return quota.get(gpu_type or "", 0) if isinstance(quota, dict) else quota


def in_force(history: Sequence[Quotas], period: Period) -> list[tuple[Period, Quotas]]:
    parts = cut(*period, (Period(one.since_ms, one.since_ms) for one in history))
    earlier = ((part, [one for one in history if one.since_ms <= part.start_ms]) for part in parts)
    return [(part, known[-1]) for part, known in earlier if known and known[-1].teams]


def standings(
    spans: Sequence[Span], history: Sequence[Quotas], period: Period
) -> Iterator[tuple[RunFact, Amounts]]:
    for first_ms, last_ms, span in clip(spans, *period):
        if isinstance(span.fact, RunFact) and span.fact.is_in_block:
            yield span.fact, Amounts(guaranteed_ms=len(span.fact.gpu_ids) * (last_ms - first_ms))
    for part, quotas in in_force(history, period):
        accounts: defaultdict[tuple[str, str], list[_Held]] = defaultdict(list)
        for first_ms, last_ms, span in clip(spans, *part):
            if isinstance(run := span.fact, RunFact) and not run.is_in_block:
                rank = -run.priority.level, run.submitted_ms or span.start_ms, span.subject
                accounts[run.team, run.gpu_type].append((rank, first_ms, last_ms, run))
        for account, runs in accounts.items():
            yield from _fill(sorted(runs, key=lambda held: held[0]), quotas.of(*account))


_Held = tuple[tuple[int, int, str], int, int, RunFact]


def _fill(runs: Sequence[_Held], quota: int) -> Iterator[tuple[RunFact, Amounts]]:
    """A run that does not fit whole is borrowed, and takes none of the quota."""
    sizes = [len(run.gpu_ids) for *_, run in runs]
    inside_ms = [0] * len(runs)
    for first_ms, last_ms, current in stretches([held[1:3] for held in runs]) if quota else ():
        left, duration_ms = quota, last_ms - first_ms
        for position in current:
            if sizes[position] <= left:
                inside_ms[position] += duration_ms
                if not (left := left - sizes[position]):
                    break
    for (_, first_ms, last_ms, run), gpus, own_ms in zip(runs, sizes, inside_ms, strict=True):
        yield run, Amounts(own_ms=gpus * own_ms, borrowed_ms=gpus * (last_ms - first_ms - own_ms))
