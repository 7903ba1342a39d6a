"""From `reliability`'s options to its report: of the running pool, or of files with no server."""

import sys
import time
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Literal

from gpupool.cli.file_options import Reading, pool_in
from gpupool.cli.terminal import connect
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.domain.views.reliability import CHECKPOINT_TIME, RESTART_TIME, ReliabilityReport
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import Terms, terms_of
from gpupool.ledger.reliability.of_lists import ListedFleet
from gpupool.ledger.reliability.question import ReliabilityQuestion, job_sizes_in
from gpupool.readers.export_file import is_export, read_exports
from gpupool.readers.reliability_files import FaultTables, reliability_of_files


@dataclass(frozen=True, kw_only=True)
class ReliabilitySource(Reading):
    files: tuple[Path, ...]
    nodes: int | None
    node_gpus: int | None
    policy: Path | None
    price: Decimal | None
    currency: str | None
    job_gpus: tuple[str, ...]
    checkpoint_time: str | None
    restart_time: str | None
    start: str | None
    end: str | None
    month: str | None
    time_unit: Literal["ms", "s", "min", "h", "d"] | None

    def report(self) -> ReliabilityReport:
        question = ReliabilityQuestion(
            start=self.start,
            end=self.end,
            month=self.month,
            timezone=self.timezone,
            job_gpus=job_sizes_in(",".join(self.job_gpus)),
            checkpoint_time=self.checkpoint_time or CHECKPOINT_TIME,
            restart_time=self.restart_time or RESTART_TIME,
        )
        exports = [path for path in self.files if is_export(path)]
        tables = [path for path in self.files if path not in exports]
        if self.currency and self.price is None:
            raise InvalidInput("--currency goes with --price")
        own = "an export has" if exports else "the running pool has"
        if not tables and (self.policy or self.price is not None or self.is_about_tables or self.time_unit):
            raise InvalidInput(
                f"-f, --price and the options for reading go with files of faults, and none is given: {own} "
                "its own prices"
            )
        report = self._of_files(exports, tables, question) if self.files else _ask_the_pool(question)
        if not tables and (self.nodes or self.node_gpus):
            unused = f"--nodes and --node-gpus are left aside: {own} its own nodes"
            return replace(report, warnings=[unused, *report.warnings])
        return report

    def _of_files(
        self, exports: list[Path], tables: list[Path], question: ReliabilityQuestion
    ) -> ReliabilityReport:
        books, warnings = read_exports(exports)
        if self.policy:
            terms = terms_of(pool_in(self.policy))
        else:
            terms = Terms(books[0].header.tariff.today.timezone) if books else Terms()
        contracts = terms.contracts
        if self.price is not None:
            any_fleet = MAX_GPUS_IN_POOL * MAX_GPUS_PER_NODE
            contracts = (Contract("", any_fleet, None, 0, sys.maxsize, self.price, self.currency or "USD"),)
        options = replace(self.read_options(terms.timezone), time_unit=self.time_unit)
        listed = FaultTables(tables, options, ListedFleet(self.nodes, self.node_gpus, contracts))
        report = reliability_of_files(books, listed, question, time.time_ns() // 1_000_000)
        return replace(report, warnings=[*warnings, *report.warnings])


def _ask_the_pool(question: ReliabilityQuestion) -> ReliabilityReport:
    try:
        return connect().reliability(**vars(question))
    except Unavailable as error:
        hint = "With no pool, name the files to report on: see `gpupool reliability --help`"
        raise Unavailable(f"{error.message}. {hint}") from None
