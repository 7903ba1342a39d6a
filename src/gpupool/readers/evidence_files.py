"""Any mix of files, as what a plan is made from. Each is told by what it holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from gpupool.planner.evidence import Evidence
from gpupool.readers.export_evidence import evidence_of_books
from gpupool.readers.export_file import is_export, read_export_bytes, read_exports_by_path
from gpupool.readers.file_names import check_stdin_once
from gpupool.readers.options import ReadOptions
from gpupool.readers.table_evidence import evidence_of_tables

__all__ = ["ReadOptions", "evidence_of_export", "read_evidence"]

_Quota = int | dict[str, int]


def read_evidence(paths: Sequence[Path], options: ReadOptions) -> Evidence:
    """A path of `-` is standard input. The sources are the tables in their order, and then the exports."""
    check_stdin_once(paths)
    exports = [path for path in paths if is_export(path)]
    tables = evidence_of_tables([path for path in paths if path not in exports], options)
    if not exports:
        return tables
    books, warnings = read_exports_by_path(exports)
    ledgers = [
        evidence_of_books(one, str(path), source)
        for source, (path, one) in enumerate(books.items(), len(tables.sources))
    ]
    ledgers = _with_guarantees_apart(ledgers, [one.name for one in books.values()])
    parts = [tables, *ledgers]
    return Evidence(
        sources=[source for part in parts for source in part.sources],
        runs=pl.concat(part.runs for part in parts),
        demand=pl.concat(part.demand for part in parts),
        requests=tables.requests,
        faults=tables.faults,
        outages=[
            # Two pools' nodes of one name are two nodes.
            replace(outage, node=f"{one.name}/{outage.node}") if len(ledgers) > 1 else outage
            for ledger, one in zip(ledgers, books.values(), strict=True)
            for outage in ledger.outages
        ],
        fleets=[fleet for part in ledgers for fleet in part.fleets],
        contracts=[contract for part in ledgers for contract in part.contracts],
        guarantees={name: one for part in ledgers for name, one in part.guarantees.items()},
        quotas=_quotas_added(ledgers),
        timezone=ledgers[0].timezone if ledgers else None,
        is_virtual=any(part.is_virtual for part in ledgers),
        warnings=[*warnings, *(warning for part in parts for warning in part.warnings)],
    )


def evidence_of_export(content: bytes, name: str) -> Evidence:
    """`content` is what `Client.export()` gives, and `name` stands for it in messages."""
    return evidence_of_books(read_export_bytes(content, name), name)


def _with_guarantees_apart(ledgers: Sequence[Evidence], pools: Sequence[str]) -> list[Evidence]:
    """Two pools' guarantees of one name are two guarantees."""
    uses = Counter(name for ledger in ledgers for name in ledger.guarantees)
    apart = []
    for ledger, pool in zip(ledgers, pools, strict=True):
        names = {name: f"{pool}/{name}" if uses[name] > 1 else name for name in ledger.guarantees}
        renamed = pl.col("guarantee").replace(names)
        guarantees = {names[name]: one for name, one in ledger.guarantees.items()}
        runs, demand = ledger.runs.with_columns(renamed), ledger.demand.with_columns(renamed)
        apart.append(replace(ledger, runs=runs, demand=demand, guarantees=guarantees))
    return apart


def _quotas_added(ledgers: Sequence[Evidence]) -> dict[str, _Quota]:
    """A team of several pools brings each quota, and a bare number holds for each type of its own pool."""
    quotas: dict[str, _Quota] = {}
    for team in dict.fromkeys(team for ledger in ledgers for team in ledger.quotas):
        own = [(ledger.quotas[team], ledger.fleets) for ledger in ledgers if team in ledger.quotas]
        total: Counter[str] = Counter()
        for quota, fleets in own:
            total.update(quota if isinstance(quota, dict) else {fleet.gpu_type: quota for fleet in fleets})
        quotas[team] = own[0][0] if len(own) == 1 else dict(total)
    return quotas
