"""Where a report comes from: the running pool, or files with no server."""

import gc
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gpupool.cli.file_options import Reading, pool_in
from gpupool.cli.terminal import connect
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.job_columns import LABELS
from gpupool.domain.views.usage import UsageReport
from gpupool.ledger.books import Books
from gpupool.ledger.question import Question, keys_in
from gpupool.ledger.statement import draw_up
from gpupool.readers.export_file import is_export, read_exports

if TYPE_CHECKING:
    from gpupool.ledger.job_books import Policy

_FIRST_GROUPINGS = ("project", "team", "pool")


class Reporter:
    def __init__(self, question: Question, answer: Callable[[Question], UsageReport]) -> None:
        self._question = question
        self._answer = answer

    def report(self, daily: bool = False) -> UsageReport:
        report = self._answer(replace(self._question, daily=daily))
        # A running pool moves on, and the other groupings must add up to the same.
        start = report.start.isoformat() if self._question.month else self._question.start
        self._question = replace(self._question, start=start, end=report.end.isoformat(), month=None)
        return report

    def regroup(self, by: Sequence[str]) -> UsageReport:
        return self._answer(replace(self._question, by=tuple(by)))


@dataclass(frozen=True, kw_only=True)
class Source(Reading):
    files: tuple[Path, ...]
    policy: Path | None
    start: str | None
    end: str | None
    month: str | None

    def reporter(self, by: str | None, overhead: str, regroups: bool = False) -> Reporter:
        keys = keys_in("project" if by is None else by)
        question = Question(
            by=keys,
            start=self.start,
            end=self.end,
            month=self.month,
            overhead=overhead,
            timezone=self.timezone,
        )
        exports = [path for path in self.files if is_export(path)]
        tables = [path for path in self.files if path not in exports]
        if (self.policy or self.is_about_tables) and not tables:
            source = "An export has" if exports else "The running pool has"
            raise InvalidInput(
                f"-f and the options for reading go with job files, and none is given. {source} its own "
                "teams and prices"
            )
        if not self.files:
            return Reporter(question, _ask_the_pool)
        now_ms = time.time_ns() // 1_000_000
        exported, warnings = read_exports(exports)
        shelf: list[Books] = [*exported]
        if tables:
            wanted = {*keys, "pool", "lost_to", *(_FIRST_GROUPINGS if by is None else ())}
            wanted |= {"project", "team", "user", "gpu_type"} if regroups or self.policy else set()
            zone_name = exported[0].header.tariff.today.timezone if exported else "UTC"
            books, known, notes = self._read_tables(tables, wanted & set(LABELS), zone_name, now_ms)
            shelf, warnings = [*shelf, books], [*warnings, *notes]
            if by is None and not exported:
                question = replace(question, by=(next(key for key in _FIRST_GROUPINGS if key in known),))

        def answer(asked: Question) -> UsageReport:
            report = draw_up(shelf, asked, now_ms)
            return replace(report, warnings=[*warnings, *report.warnings])

        return Reporter(question, answer)

    def _read_tables(
        self, paths: Sequence[Path], labels: Collection[str], zone_name: str, now_ms: int
    ) -> tuple[Books, list[str], list[str]]:
        """Also returns the labels that the files have, and warnings."""
        # Searching Polars' modules for garbage, now and at exit, would slow every report.
        gc.disable()
        from gpupool.ledger.job_books import JobBooks, Policy
        from gpupool.ledger.money.terms import Terms
        from gpupool.readers.job_files import read_job_files

        gc.freeze()
        gc.enable()
        policy = _policy_in(self.policy) if self.policy else Policy(terms=Terms(zone_name))
        read = read_job_files(paths, self.read_options(policy.terms.timezone), labels)
        books = JobBooks(read.runs, read.tracks_gpus, policy, now_ms, read.spans)
        return books, [*read.runs.columns, "pool"], read.warnings


def _ask_the_pool(question: Question) -> UsageReport:
    try:
        return connect().usage(**vars(question))
    except Unavailable as error:
        hint = "With no pool, name the files to report on: see `gpupool usage --help`"
        raise Unavailable(f"{error.message}. {hint}") from None


def _policy_in(path: Path) -> "Policy":
    from gpupool.ledger.hours.standing import Quotas
    from gpupool.ledger.job_books import Policy
    from gpupool.ledger.money.terms import terms_of
    from gpupool.ledger.record.attribution import attribute

    spec = pool_in(path)
    has_quotas = any(team.quota for team in spec.teams.values())
    return Policy(
        name=spec.name if "name" in spec.model_fields_set else None,
        terms=terms_of(spec),
        quotas=Quotas(0, {name: team.quota for name, team in spec.teams.items()}) if has_quotas else None,
        owner_of=partial(attribute, spec) if spec.teams or spec.users else None,
    )
