"""Reads what `gpupool export` wrote: JSON lines, compressed with gzip."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC
from decimal import Decimal
from pathlib import Path
from typing import IO

import msgspec

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_month_ms, parse_zone
from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.units import DAY_MS
from gpupool.ledger.export import FORMAT, VERSION, ExportBooks, Header, SpanLine, TallyLine
from gpupool.ledger.measures.activity import Activity
from gpupool.ledger.measures.tallies import Counts, Marks
from gpupool.ledger.record.facts import FACT_TYPES, LossFact, Span

MAX_RECORDS = 20_000_000
MAX_LINE_BYTES = 16 * 1024**2
MAX_EXPANSION = 200
"""Of the compressed bytes read so far, past the first line. Real records come to about 15."""

_LAST_MS = 32_503_680_000_000
_OPENING = f'{{"format":"{FORMAT}"'.encode()


def is_export(path: Path) -> bool:
    """A pipe cannot be looked into without using it up, so it never is."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stored, _unpacked(stored) as lines:
            return lines.read(len(_OPENING)) == _OPENING
    except (OSError, EOFError, zlib.error):
        return False


def read_exports(paths: Sequence[Path]) -> tuple[list[ExportBooks], list[str]]:
    """Of several exports of one pool, the latest has everything. Also returns warnings."""
    books, warnings = read_exports_by_path(paths)
    return list(books.values()), warnings


def read_export_bytes(content: bytes, name: str) -> ExportBooks:
    return _books(io.BufferedReader(io.BytesIO(content)), name)


def read_exports_by_path(paths: Sequence[Path]) -> tuple[dict[Path, ExportBooks], list[str]]:
    latest: dict[int, tuple[Path, ExportBooks]] = {}
    warnings = []
    for path, books in sorted(
        ((one, _read(one)) for one in paths), key=lambda one: -one[1].header.exported_ms
    ):
        if (kept := latest.setdefault(books.header.founded_ms, (path, books)))[1] is not books:
            warnings.append(f"{path} is left out: {kept[0]} is of the same pool, and has all that it has")
    names = [books.name for _, books in latest.values()]
    return {
        path: replace(books, name=f"{books.name} ({path})") if names.count(books.name) > 1 else books
        for path, books in sorted(latest.values(), key=lambda one: paths.index(one[0]))
    }, warnings


def _unpacked(stored: io.BufferedReader) -> IO[bytes]:
    return io.BufferedReader(gzip.open(stored)) if stored.peek(2).startswith(b"\x1f\x8b") else stored


class _Lines:
    def __init__(self, file: IO[bytes], stored: IO[bytes]) -> None:
        self.number = 0
        self._file, self._stored = file, stored
        self._taken_bytes = self._allowed_bytes = 0

    def take(self, count: int) -> Iterator[bytes]:
        for _ in range(count):
            self.number += 1
            line = self._file.readline(MAX_LINE_BYTES)
            self._taken_bytes += len(line)
            if self._taken_bytes > self._allowed_bytes:
                self._allowed_bytes = MAX_LINE_BYTES + MAX_EXPANSION * self._stored.tell()
            if len(line) == MAX_LINE_BYTES or self._taken_bytes > self._allowed_bytes:
                raise ValueError(f"a line may have 16 MiB, and the whole may expand {MAX_EXPANSION} times")
            if not line:
                raise EOFError("it ends early")
            yield line


def _read(path: Path) -> ExportBooks:
    with path.open("rb") as stored:
        return _books(stored, str(path))


def _books(stored: io.BufferedReader, name: str) -> ExportBooks:
    with _unpacked(stored) as file:
        lines = _Lines(file, stored)
        try:
            header = _header(next(lines.take(1)), name)
            spans = [_span(line) for line in lines.take(header.spans)]
            activity = [_activity(line) for line in lines.take(header.activity)]
            tallies = [_tallies(line) for line in lines.take(header.tallies)]
            if file.read(1):
                raise ValueError("more follows its end. Give each export as a file of its own")
        except (ValueError, msgspec.DecodeError, OSError, EOFError, zlib.error, RecursionError) as error:
            raise InvalidInput(
                f"{name}:{lines.number}: this export is damaged: {error}. Run `gpupool export` again"
            ) from None
    return ExportBooks(header, spans, activity, header.pool, tallies)


def _header(line: bytes, name: str) -> Header:
    if (version := msgspec.json.decode(line, type=dict).get("version")) != VERSION:
        raise InvalidInput(
            f"{name}:1: this export has format version {version!r}. Upgrade gpupool to read it"
        )
    header = msgspec.json.decode(line, type=Header)
    if header.spans + header.activity + header.tallies > MAX_RECORDS:
        raise InvalidInput(f"{name}:1: an export may have at most {MAX_RECORDS:,} records")
    _check_times(header.frame.begins_ms, header.exported_ms)
    for month in header.tariff.closed:
        edges = zip(parse_month_ms(month.month, UTC), month.period, strict=True)
        if any(abs(usual_ms - at_ms) > DAY_MS for usual_ms, at_ms in edges):
            raise ValueError("a closed month has the wrong dates")
    for terms in (header.tariff.today, *(one.terms for one in header.tariff.closed)):
        parse_zone(terms.timezone)
        prices = [one.per_month for one in terms.costs] + [one.price_per_gpu_hour for one in terms.contracts]
        if not all(price is None or _is_price(price) for price in prices):
            raise ValueError("a price is out of range")
        for contract in terms.contracts:
            _check_times(contract.start_ms, contract.end_ms)
            _check_times(contract.notice_ms or 0, None)
            if not 0 < contract.gpus <= MAX_GPUS_IN_POOL:
                raise ValueError("a commitment's size is out of range")
    return header


def _is_price(price: Decimal) -> bool:
    return price.is_finite() and 0 <= price <= 10**12 and abs(int(price.as_tuple().exponent)) <= 30


def _span(line: bytes) -> Span:
    one = msgspec.json.decode(line, type=SpanLine)
    if (kind := FACT_TYPES.get(one.subject.partition("/")[0])) is None:
        raise ValueError(f"{one.subject[:80]!r} is no kind of record")
    _check_times(one.start_ms, one.end_ms)
    fact = msgspec.json.decode(one.fact, type=kind)
    if isinstance(fact, LossFact) and not 0 <= fact.gpus <= MAX_GPUS_IN_POOL:
        raise ValueError("an amount is out of range")
    return Span(one.subject, one.start_ms, one.end_ms, fact)


def _activity(line: bytes) -> Activity:
    one = msgspec.json.decode(line, type=Activity)
    _check_times(one.start_ms, one.end_ms)
    amounts = one.busy_ms, one.measured_ms - one.busy_ms, one.metered_ms, one.energy_mj
    if not all(0 <= amount < 2**63 for amount in amounts):
        raise ValueError("an amount is out of range")
    return one


def _tallies(line: bytes) -> TallyLine:
    channel, marks = msgspec.json.decode(line, type=Marks)
    if not marks:
        raise ValueError("a record of requests is empty")
    times, *columns = zip(*marks, strict=True)
    _check_times(min(times), max(times))
    counts = Counts(*map(sum, columns))
    if not counts.is_sound or min(map(min, columns)) < 0:
        raise ValueError("a count of requests or tokens is out of range")
    return TallyLine(channel, min(times), max(times), counts, line)


def _check_times(start_ms: int, end_ms: int | None) -> None:
    if not -86_400_000 <= start_ms <= (start_ms if end_ms is None else end_ms) < _LAST_MS:
        raise ValueError("a time is out of range")
