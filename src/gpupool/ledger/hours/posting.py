"""From a pool's own record to the sheet of a period."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from gpupool.domain.names import UNCOMMITTED
from gpupool.ledger.hours.buckets import tally
from gpupool.ledger.hours.lines import Bucket, Line
from gpupool.ledger.hours.sheet import Amounts, Sheet, total_of
from gpupool.ledger.hours.standing import Quotas, standings
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.money.contracts import Contract, apportion
from gpupool.ledger.periods import Period
from gpupool.ledger.record.doubt import with_doubt
from gpupool.ledger.record.facts import LossFact, RunFact, Span, clip
from gpupool.ledger.record.replicas import EndpointLife, with_replicas_marked
from gpupool.ledger.record.steps import within_holders

_NOBODYS = Line(Bucket.FREE, UNCOMMITTED, None)
"""It carries the energy of GPUs that no run held, and no hours."""

_Owner = tuple[str | None, ...]


@dataclass(frozen=True, slots=True)
class Frame:
    """What one must know to read a record's spans."""

    begins_ms: int
    quotas: tuple[Quotas, ...] = ()
    accounted: Period | None = None
    """On a cluster: from when it was joined until where its accounting has been read."""
    endpoints: tuple[EndpointLife, ...] = ()


def post(
    spans: Sequence[Span],
    activity: Iterable[Activity],
    frame: Frame,
    contracts: Sequence[Contract],
    period: Period,
) -> Sheet:
    if frame.accounted:
        spans = list(within_holders(list(with_doubt(spans, *frame.accounted))))
    spans = with_replicas_marked(spans, frame.endpoints)
    sheet = {line: Amounts(ms) for line, ms in tally(spans, contracts, *period, frame.begins_ms).items()}
    used: defaultdict[_Owner, list[Line]] = defaultdict(list)
    for line in sheet:
        if line.bucket is Bucket.USED:
            used[line.project, line.team, line.user, line.workload].append(line)
    found: defaultdict[tuple[_Owner, str], list[Amounts]] = defaultdict(list)
    unowned: list[Amounts] = []
    clipped = clip(spans, *period)
    findings: Iterable[tuple[RunFact | LossFact | None, Amounts]] = chain(
        standings(spans, frame.quotas, period), _losses(clipped), _readings(clipped, activity, period)
    )
    for fact, amounts in findings:
        if fact is None:
            unowned.append(amounts)
        else:
            found[(fact.project, fact.team, fact.user, fact.workload), fact.gpu_type].append(amounts)
    for (owner, gpu_type), parts in found.items():
        lines = [line for line in used[owner] if line.gpu_type == gpu_type] or used[owner]
        _share_out(parts[0] if len(parts) == 1 else total_of(parts), lines, sheet)
    if unowned:
        sheet[_NOBODYS] = sheet.get(_NOBODYS, Amounts()).plus(total_of(unowned))
    return sheet


def _losses(clipped: list[tuple[int, int, Span]]) -> Iterator[tuple[LossFact, Amounts]]:
    for first_ms, last_ms, span in clipped:
        if isinstance(loss := span.fact, LossFact):
            gpu_ms = loss.gpus * (last_ms - first_ms)
            yield loss, Amounts(evicted_ms=gpu_ms) if loss.cause == "eviction" else Amounts(faulted_ms=gpu_ms)


def _readings(
    clipped: list[tuple[int, int, Span]], activity: Iterable[Activity], period: Period
) -> Iterator[tuple[RunFact | None, Amounts]]:
    """A run's end can be dated back after its readings were summed, so they are cut to its spans."""
    held: defaultdict[str, list[tuple[int, int, RunFact]]] = defaultdict(list)
    for first_ms, last_ms, span in clipped:
        if isinstance(span.fact, RunFact):
            held[span.subject].append((first_ms, last_ms, span.fact))
    for one in activity:
        _, _, metered_ms, energy_mj = _part(one, *period)
        for first_ms, last_ms, run in held.get(one.subject, ()):
            amounts = Amounts(0, *_part(one, first_ms, last_ms))
            metered_ms, energy_mj = metered_ms - amounts.metered_ms, energy_mj - amounts.energy_mj
            yield run, amounts
        if metered_ms or energy_mj:
            yield None, Amounts(metered_ms=metered_ms, energy_mj=energy_mj)


def _part(one: Activity, start_ms: int, end_ms: int) -> tuple[int, int, int, int]:
    """In proportion to time, as differences of running totals, so that parts add up to the whole."""
    whole_ms = one.end_ms - one.start_ms
    before, through = (min(max(at_ms - one.start_ms, 0), whole_ms) for at_ms in (start_ms, end_ms))
    if through - before == whole_ms:
        return one.measured_ms, one.busy_ms, one.metered_ms, one.energy_mj
    busy, idle, metered, energy = (
        amount * through // whole_ms - amount * before // whole_ms
        for amount in (one.busy_ms, one.measured_ms - one.busy_ms, one.metered_ms, one.energy_mj)
    )
    return busy + idle, busy, metered, energy


def _share_out(amounts: Amounts, lines: Sequence[Line], sheet: Sheet) -> None:
    """A run that lies in several commitments is taken to have been alike in each."""
    if len(lines) == 1:
        sheet[lines[0]] = sheet[lines[0]].plus(amounts)
    elif lines:
        weights = {line: sheet[line].gpu_ms for line in lines}
        columns = [apportion(amount, weights) if amount else {} for amount in amounts]
        for line in lines:
            sheet[line] = sheet[line].plus(Amounts._make(column.get(line, 0) for column in columns))


def record_warnings(frame: Frame, period: Period, why_behind: str) -> list[str]:
    warnings = {
        f"hours that Slurm has yet to account for count as unknown: {why_behind}": frame.accounted
        and period.end_ms > frame.accounted.end_ms,
        "the period begins before the pool's record does": period.start_ms < frame.begins_ms,
    }
    return [warning for warning, applies in warnings.items() if applies]
