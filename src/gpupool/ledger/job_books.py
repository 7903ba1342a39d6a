"""The books of job files, which say who held how many GPUs when, and nothing of nodes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import polars as pl

from gpupool.domain.errors import did_you_mean
from gpupool.domain.names import UNCOMMITTED
from gpupool.ledger.books import Cover
from gpupool.ledger.hours.lines import Bucket, Line
from gpupool.ledger.hours.sheet import Amounts, Sheet, summed
from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.measures.tallies import Channel, Counts
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.money.terms import Tariff, Terms
from gpupool.ledger.periods import Period, cut

_KEYS = ("project", "team", "user", "workload", "pool")
_SUMS = ("gpu_ms", "evicted_ms", "faulted_ms", "own_ms")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What a pool's file adds to the jobs."""

    name: str | None = None
    terms: Terms = field(default_factory=Terms)
    quotas: Quotas | None = None
    owner_of: Callable[[str, str], tuple[str, str, str]] | None = None
    """From an account and a Unix user to a project, a team and a user."""


class JobBooks:
    def __init__(
        self, runs: pl.DataFrame, tracks_gpus: bool, policy: Policy, now_ms: int, spans: Sequence[Period] = ()
    ) -> None:
        """`runs` has the columns of `job_columns`. Within `spans`, by default theirs, there was no other."""
        self._policy = policy
        self._notes: list[str] = []
        runs = _with_teams_spelt(
            runs, {*policy.terms.cost_centers, *(policy.quotas.teams if policy.quotas else ())}
        )
        self._runs = self._typed(_attributed(runs, policy.owner_of) if policy.owner_of else runs)
        own = [] if runs.is_empty() else [Period(*runs.select(pl.min("start_ms"), pl.max("end_ms")).row(0))]
        self._spans = spans or own
        edges = [at_ms for span in (*own, *spans) for at_ms in span] or [now_ms]
        recorded = Period(min(edges), max(edges))
        pools = sorted(runs["pool"].unique()) if "pool" in runs.columns else []
        self.cover = Cover(
            pools=(policy.name,) if policy.name else tuple(pools) or ("files",),
            tariff=Tariff(policy.terms),
            recorded=recorded,
            limit_ms=max(now_ms, recorded.end_ms),
            tracks_gpus=tracks_gpus,
            knows_losses="lost_to" in runs.columns,
            knows_blocks=False,
        )

    def served(self, period: Period) -> dict[Channel, Counts]:
        return {}

    def warnings(self, period: Period) -> list[str]:
        recorded, has_contracts = self.cover.recorded, self._policy.terms.within(period).contracts
        warnings = {
            "the period reaches beyond the first or the last job in the files": period.start_ms
            < recorded.start_ms
            or period.end_ms > recorded.end_ms,
            "job files show no faults and no guarantees, so any committed hour in no job counts as free": (
                has_contracts
            ),
        }
        return [*self._notes, *(warning for warning, applies in warnings.items() if applies)]

    def sheets(self, periods: Sequence[Period], keys: Collection[str]) -> Iterator[Sheet]:
        if not periods:
            return
        contracts = self._policy.terms.within(Period(periods[0].start_ms, periods[-1].end_ms)).contracts
        # Each part is then either accounted for by the files, or not at all.
        parts = [cut(*period, self._spans if contracts else ()) for period in periods]
        sheets = self._sheets(list(chain.from_iterable(parts)), contracts, keys)
        for own in parts:
            yield summed(line for sheet in islice(sheets, len(own)) for line in sheet.items())

    def _sheets(
        self, periods: Sequence[Period], contracts: Sequence[Contract], keys: Collection[str]
    ) -> Iterator[Sheet]:
        pieces = _pieces(self._runs, periods)
        taken: dict[tuple[int, str | None], list[int]] = {}
        if contracts or self._policy.quotas:
            from gpupool.ledger.hours import job_shares

            shared, taken = job_shares.with_commitments(pieces.collect(), contracts, periods)
            if self._policy.quotas:
                shared = job_shares.with_own_time(shared, self._policy.quotas)
            pieces = shared.lazy()
        wanted = {*keys, "gpu_type"} if contracts else keys
        columns = pieces.collect_schema().names()
        labels = [name for name in ("gpu_type", *_KEYS) if name in wanted and name in columns]
        sums = [name for name in columns if name in _SUMS or name.startswith("in_")]
        totals = pieces.group_by("part", *labels).agg(pl.col(sums).sum().round().cast(pl.Int64)).collect()
        groups: dict[int, dict[str | None, list[dict[str, Any]]]] = {}
        for row in totals.sort(labels or "part").iter_rows(named=True):
            groups.setdefault(row["part"], {}).setdefault(row.get("gpu_type"), []).append(row)
        for part, period in enumerate(periods):
            sheet = summed(
                line
                for gpu_type, rows in groups.get(part, {}).items()
                for line in _used_lines(rows, contracts, taken.get((part, gpu_type), ()))
            )
            yield sheet | dict(self._unused_lines(sheet, contracts, period))

    def _unused_lines(
        self, used: Sheet, contracts: Sequence[Contract], period: Period
    ) -> Iterator[tuple[Line, Amounts]]:
        is_covered = any(start_ms <= period.start_ms < end_ms for start_ms, end_ms in self._spans)
        bucket = Bucket.FREE if is_covered else Bucket.UNKNOWN
        for contract in contracts:
            used_ms = sum(one.gpu_ms for line, one in used.items() if line.commitment == contract.name)
            if gpu_ms := contract.gpu_ms(*period) - used_ms:
                yield Line(bucket, contract.name, contract.gpu_type), Amounts(gpu_ms)

    def _typed(self, runs: pl.DataFrame) -> pl.DataFrame:
        """Many clusters record no GPU type, and a contract for one type then says which it was."""
        contracts = self._policy.terms.contracts
        if not contracts and not self._policy.quotas:
            return runs
        runs = runs.with_columns(_text(runs, "gpu_type"), _text(runs, "team"))
        named = {one.gpu_type for one in contracts if one.gpu_type}
        found = set(runs["gpu_type"].unique())
        if None in found and len(named) == 1:
            (only,) = named
            self._notes.append(f"jobs without a GPU type count as {only}, the type of the commitments")
            runs, found = runs.with_columns(pl.col("gpu_type").fill_null(only)), found | named
        elif None in found and named:
            self._notes.append("jobs without a GPU type are in no commitment that names one")
        for missing in sorted(named - found) if found - {None} else ():
            hint = did_you_mean(missing, found - {None})
            self._notes.append(f"no job in the files has the committed GPU type '{missing}'.{hint}")
        return runs


def _text(runs: pl.DataFrame, name: str) -> pl.Expr:
    return (pl.col(name) if name in runs.columns else pl.lit(None)).cast(pl.String).alias(name)


def _with_teams_spelt(runs: pl.DataFrame, teams: Collection[str]) -> pl.DataFrame:
    """As the pool's file spells them, where only the letter case differs."""
    if "team" not in runs.columns or not teams:
        return runs
    known = {team.lower(): team for team in teams}
    written = runs["team"].unique().drop_nulls()
    spellings = {one: known.get(one.lower(), one) for one in written if one not in teams}
    return runs.with_columns(_text(runs, "team").replace(spellings))


def _attributed(runs: pl.DataFrame, owner_of: Callable[[str, str], tuple[str, str, str]]) -> pl.DataFrame:
    """A team that the files name stands."""
    runs = runs.with_columns(_text(runs, name) for name in ("project", "team", "user"))
    owners = {one: owner_of(one, "") for one in runs["project"].unique().drop_nulls()}
    users = {one: owner_of("", one)[2] for one in runs["user"].unique().drop_nulls()}
    teams = {account: team for account, (_, team, _) in owners.items()}
    return runs.with_columns(
        pl.col("team").fill_null(pl.col("project").replace(teams)),
        pl.col("project").replace({account: project for account, (project, _, _) in owners.items()}),
        pl.col("user").replace(users),
    )


def _pieces(runs: pl.DataFrame, periods: Sequence[Period]) -> pl.LazyFrame:
    """Each run's part in each period, whose position is `part`."""
    starts = pl.Series([period.start_ms for period in periods], dtype=pl.Int64)
    ends = pl.Series([period.end_ms for period in periods], dtype=pl.Int64)
    start, end = pl.col("start_ms"), pl.col("end_ms")
    first, after = pl.lit(ends).search_sorted(start, "right"), pl.lit(starts).search_sorted(end, "left")
    pieces = runs.lazy().filter(start < ends[-1], end > starts[0], start < end)
    if len(periods) == 1:
        pieces = pieces.with_columns(part=pl.lit(0, pl.UInt32))
    else:
        pieces = pieces.with_columns(part=pl.int_ranges(first, after, dtype=pl.UInt32)).explode("part")
    pieces = pieces.with_columns(
        start_ms=pl.max_horizontal(start, pl.lit(starts).gather("part")),
        end_ms=pl.min_horizontal(end, pl.lit(ends).gather("part")),
    ).with_columns(gpu_ms=(end - start) * pl.col("gpus"))
    if "lost_to" in runs.columns:
        causes = {"evicted_ms": "eviction", "faulted_ms": "fault"}
        pieces = pieces.with_columns(
            pl.when(pl.col("lost_to") == cause).then("gpu_ms").otherwise(0.0).alias(name)
            for name, cause in causes.items()
        )
    return pieces


def _used_lines(
    rows: list[dict[str, Any]], contracts: Sequence[Contract], taken: Sequence[int]
) -> Iterator[tuple[Line, Amounts]]:
    """`rows` are of one period and GPU type, and `taken` is what they had of each contract together."""
    left = [row["gpu_ms"] for row in rows]
    shares = {}
    for position, (contract, total_ms) in enumerate(zip(contracts, taken, strict=False)):
        shares[contract.name] = _adding_up([row[f"in_{position}"] for row in rows], left, total_ms)
        left = [whole - part for whole, part in zip(left, shares[contract.name], strict=True)]
    shares[UNCOMMITTED] = left
    for position, row in enumerate(rows):
        whole = Amounts(**{name: row[name] for name in _SUMS if name in row})
        if "own_ms" in row:
            whole = whole._replace(borrowed_ms=whole.gpu_ms - whole.own_ms)
        labels, done_ms = [row.get(name) for name in ("gpu_type", *_KEYS)], 0
        for commitment, parts in shares.items():
            if through_ms := parts[position] and done_ms + parts[position]:
                part = (one * through_ms // whole.gpu_ms - one * done_ms // whole.gpu_ms for one in whole)
                yield Line(Bucket.USED, commitment, *labels), Amounts._make(part)
                done_ms = through_ms


def _adding_up(estimates: Sequence[int], limits: Sequence[int], total: int) -> list[int]:
    """The estimates were rounded one by one. The largest make up the difference."""
    parts = [min(max(estimate, 0), limit) for estimate, limit in zip(estimates, limits, strict=True)]
    lacking = total - sum(parts)
    for position in sorted(range(len(parts)), key=lambda one: -parts[one]) if lacking else ():
        step = min(max(lacking, -parts[position]), limits[position] - parts[position])
        parts[position] += step
        lacking -= step
    return parts
