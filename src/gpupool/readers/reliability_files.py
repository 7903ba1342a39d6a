"""Exports and files of faults, as a report of reliability."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import is_dated
from gpupool.domain.views.reliability import ReliabilityReport
from gpupool.ledger.export import ExportBooks
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.record.outages import ListedFault
from gpupool.ledger.reliability.of_lists import FaultLists, ListedFleet, listed_history
from gpupool.ledger.reliability.of_pool import pool_history
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.ledger.reliability.report import assess
from gpupool.readers.options import ReadOptions

MAX_FAULTS = 1_000_000


@dataclass(frozen=True)
class FaultTables:
    paths: Sequence[Path]
    options: ReadOptions
    fleet: ListedFleet


def reliability_of_files(
    exports: Sequence[ExportBooks], tables: FaultTables, question: ReliabilityQuestion, now_ms: int
) -> ReliabilityReport:
    """Each export is a fleet, and all the tables together are one more."""
    lists = _read(tables) if tables.paths else None
    dated = {is_dated(span.start_ms) for span in lists.spans} if lists else set()
    if False in dated and (exports or True in dated):
        raise InvalidInput("some of these files have dates and some do not. Report on each kind alone")
    has_dates = False not in dated
    question = replace(question, timezone=tables.options.zone.key)
    calendar = exports[0].header.tariff if exports else Tariff(Terms(tables.options.zone.key))
    bounds = question.bounds(calendar, has_dates)
    fleets = [pool_history(one.spans, one.cover, one.header.frame, bounds) for one in exports]
    if lists is not None:
        fleets.append(listed_history(lists, tables.fleet, bounds, now_ms))
    return assess(fleets, question, tables.options.zone, has_dates)


def _read(tables: FaultTables) -> FaultLists:
    # A report of exports alone starts faster without Polars.
    from gpupool.readers.fault_files import read_fault_files

    files = read_fault_files(tables.paths, tables.options)
    if files.faults.height > MAX_FAULTS:
        raise InvalidInput(f"the files may have at most {MAX_FAULTS:,} faults. Export a shorter period")
    faults = map(ListedFault._make, files.faults.select(ListedFault._fields).iter_rows())
    return FaultLists(list(faults), [span for span in files.spans if span], files.warnings)
