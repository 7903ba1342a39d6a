"""Small records, with times in hours since 1970."""

from collections import defaultdict
from decimal import Decimal

from gpupool.domain.instants import parse_zone, to_datetime
from gpupool.domain.units import HOUR_MS
from gpupool.ledger.export import ExportBooks, Header
from gpupool.ledger.hours.posting import Frame
from gpupool.ledger.hours.sheet import Amounts
from gpupool.ledger.money.charges import Bill, Use
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.periods import Period
from gpupool.ledger.question import Question
from gpupool.ledger.record.facts import BlockFact, Entry, NodeFact, RunFact, derive_spans
from gpupool.ledger.statement import draw_up

GPUS = ("g0", "g1", "g2", "g3")


def node(condition="up"):
    return NodeFact(GPUS, "h100", condition)


def run(*gpus, project="llm", guarantee=None, team="research", name="work", **more):
    return RunFact(gpus, "h100", name, project, team, "user", guarantee, **more)


def block(*gpus):
    return BlockFact(gpus, "prod", "chat", "product")


def contract(name, gpus, start_h=0, end_h=100, price="2.10", currency="USD"):
    return Contract(name, gpus, "h100", start_h * HOUR_MS, end_h * HOUR_MS, Decimal(price), currency)


def record(*held):
    """Each is a subject, its fact, and the hours at which it began and ended."""
    entries = []
    for subject, fact, start_h, end_h in held:
        entries.append(Entry(start_h * HOUR_MS, subject, fact))
        entries += [] if end_h is None else [Entry(end_h * HOUR_MS, subject, None)]
    return entries


def books_of(*held, until_h, activity=(), quotas=(), name="pool", closed=(), **terms):
    spans = derive_spans(record(*held))
    header = Header(
        pool=name,
        founded_ms=0,
        exported_ms=until_h * HOUR_MS,
        tariff=Tariff(Terms(**terms), closed),
        frame=Frame(min(span.start_ms for span in spans), tuple(quotas)),
        spans=len(spans),
        activity=len(activity),
    )
    return ExportBooks(header, spans, activity, name)


def report_of(*shelf, by="project", period_ms=None, now_h=0, **asked):
    if period_ms:
        start, end = (to_datetime(at_ms, parse_zone("UTC")).isoformat() for at_ms in period_ms)
        asked |= {"start": start, "end": end}
    return draw_up(shelf, Question(by=tuple(by.split()), **asked), now_h * HOUR_MS)


def column(report, figure):
    return {tuple(getattr(row, key) for key in report.by): getattr(row, figure) for row in report.rows}


def cents_charged(lines, contracts, start_ms, end_ms):
    bill, sheet = Bill(), {line: Amounts(gpu_ms) for line, gpu_ms in lines.items()}
    whole = Period(start_ms, end_ms), Terms(contracts=tuple(contracts)), sheet, lambda line: (line.project,)
    bill.add_month([whole], defaultdict(Use), spreads=False)
    return sum(charge.cents for charge in bill.charges.values()) + bill.overhead_cents.total()
