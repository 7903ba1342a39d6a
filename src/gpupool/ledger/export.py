"""A pool's whole record apart from the pool: its format, and its books."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

from msgspec import Raw, Struct, field, json

from gpupool.ledger.books import Cover
from gpupool.ledger.hours.posting import Frame, post, record_warnings
from gpupool.ledger.hours.sheet import Sheet
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.measures.tallies import Channel, Counts, Marks, by_channel, counted_in
from gpupool.ledger.money.terms import Tariff
from gpupool.ledger.periods import Period
from gpupool.ledger.record.facts import NodeFact, Span

FORMAT: Literal["gpupool-export"] = "gpupool-export"
VERSION = 1

_Timed = TypeVar("_Timed", Span, Activity)


class Header(Struct, frozen=True, kw_only=True):
    """The first of a file's JSON lines. `spans`, `activity` and then `tallies` lines follow."""

    format: Literal["gpupool-export"] = FORMAT
    version: int = VERSION
    pool: str
    founded_ms: int
    """It tells two exports of one pool from those of two pools with one name."""
    exported_ms: int
    tariff: Tariff
    frame: Frame
    spans: int
    activity: int
    tallies: int = 0
    key_names: dict[str, str] = field(default_factory=dict)


class SpanLine(Struct, frozen=True, array_like=True):
    subject: str
    start_ms: int
    end_ms: int | None
    fact: Raw


class TallyLine(NamedTuple):
    """`Marks`, with their sum. Only those that a period cuts through are decoded again."""

    channel: Channel
    first_ms: int
    last_ms: int
    counts: Counts
    encoded: bytes


@dataclass(frozen=True)
class ExportBooks:
    header: Header
    spans: Sequence[Span]
    activity: Sequence[Activity]
    name: str
    tallies: Sequence[TallyLine] = ()

    @cached_property
    def cover(self) -> Cover:
        header = self.header
        return Cover(
            pools=(self.name,),
            tariff=header.tariff,
            recorded=Period(header.frame.begins_ms, header.exported_ms),
            limit_ms=header.exported_ms,
            limit_warning="it was exported before the period's end, and is reported up to then",
            is_virtual=any(isinstance(span.fact, NodeFact) and span.fact.virtual for span in self.spans),
            key_names=header.key_names,
        )

    def sheets(self, periods: Sequence[Period], keys: Collection[str]) -> Iterable[Sheet]:
        spans = _sweep(self.spans, periods)
        for period, current, activity in zip(periods, spans, _sweep(self.activity, periods), strict=True):
            contracts = self.header.tariff.at(period.start_ms).contracts
            yield post(current, activity, self.header.frame, contracts, period)

    def served(self, period: Period) -> dict[Channel, Counts]:
        whole, cut = [], []
        for one in self.tallies:
            if period.start_ms <= one.first_ms and one.last_ms < period.end_ms:
                whole.append((one.channel, one.counts))
            elif period.start_ms <= one.last_ms and one.first_ms < period.end_ms:
                cut.append(json.decode(one.encoded, type=Marks))
        return by_channel([*whole, *counted_in(period, cut).items()])

    def warnings(self, period: Period) -> list[str]:
        return record_warnings(self.header.frame, period, "it was behind at the export")


def _sweep(records: Iterable[_Timed], periods: Sequence[Period]) -> Iterator[list[_Timed]]:
    """Those that overlap each period in turn."""
    coming = sorted(records, key=lambda record: -record.start_ms)
    current: list[_Timed] = []
    for period in periods:
        while coming and coming[-1].start_ms < period.end_ms:
            current.append(coming.pop())
        current = [one for one in current if one.end_ms is None or one.end_ms > period.start_ms]
        yield current
