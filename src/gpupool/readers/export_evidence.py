"""A pool's own record, as what a plan is made from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from math import gcd

import polars as pl

from gpupool.domain.specs.pool import Guarantee
from gpupool.ledger.export import ExportBooks
from gpupool.ledger.periods import Period
from gpupool.ledger.record.facts import BlockFact, NodeFact, RunFact, Span, subject_of
from gpupool.ledger.record.gpu_ids import node_of
from gpupool.ledger.record.lost_work import lost_work
from gpupool.ledger.record.outages import recorded_outages
from gpupool.ledger.record.replicas import ReplicaFact, with_replicas_marked
from gpupool.planner.evidence import DEMAND, RUNS, Evidence, Fleet, Source

_SLURM_RUN = subject_of(RunFact, "sacct/")

_Row = dict[str, object]


class _Nodes:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = [(span, span.fact) for span in spans if isinstance(span.fact, NodeFact)]
        self.spans.sort(key=lambda one: (one[0].subject, one[0].start_ms))
        self._homes = {gpu: _name(span) for span, node in self.spans for gpu in node.gpu_ids}
        self._types = {_name(span): node.gpu_type for span, node in self.spans}

    def by_type(self, gpu_ids: Iterable[str], otherwise: str | None) -> dict[str | None, Counter[str]]:
        """How many of these GPUs each node has. The name is empty where the node is unknown."""
        found: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for gpu in gpu_ids:
            node = self._homes.get(gpu) or node_of(gpu)
            found[self._types.get(node, otherwise)][node] += 1
        return found


def evidence_of_books(books: ExportBooks, name: str, source: int = 0) -> Evidence:
    """`source` is the position that its rows are to name."""
    header, frame = books.header, books.header.frame
    # A cluster's jobs are known only as far as its accounting has been read.
    end_ms = min(header.exported_ms, frame.accounted.end_ms) if frame.accounted else header.exported_ms
    recorded = Period(frame.begins_ms, max(frame.begins_ms, end_ms))
    nodes = _Nodes(books.spans)
    spans = [one for one in with_replicas_marked(books.spans, frame.endpoints) if one.start_ms <= end_ms]
    runs, replicas = _work(sorted(spans, key=lambda one: (one.start_ms, one.subject)), nodes, end_ms)
    whose = {"source": pl.lit(source, pl.Int64), "pool": pl.lit(books.name)}
    return Evidence(
        sources=[Source(name, "ledger", recorded)],
        runs=pl.DataFrame(runs, RUNS).with_columns(**whose),
        demand=pl.DataFrame(replicas, DEMAND).with_columns(**whose),
        outages=recorded_outages(books.spans, header.exported_ms),
        fleets=list(_fleets(nodes, source, books.name, header.exported_ms)),
        contracts=list(header.tariff.today.contracts),
        guarantees=_guarantees(books.spans, nodes, end_ms),
        quotas=dict(frame.quotas[-1].teams) if frame.quotas else {},
        timezone=header.tariff.today.timezone,
        is_virtual=books.cover.is_virtual,
        warnings=[f"{name}: {warning}" for warning in books.warnings(books.cover.recorded)],
    )


def _name(span: Span) -> str:
    return span.subject.partition("/")[2]


def _lasts(span: Span, end_ms: int) -> bool:
    return span.end_ms is None or span.end_ms > end_ms


def _work(spans: Sequence[Span], nodes: _Nodes, end_ms: int) -> tuple[list[_Row], list[_Row]]:
    """The runs of jobs, and those of replicas."""
    runs: list[_Row] = []
    replicas: list[_Row] = []
    jobs: defaultdict[tuple[object, ...], int] = defaultdict(count().__next__)
    losses = {(one.run.subject, one.run.start_ms): one.loss.cause for one in lost_work(spans) if one.run}
    for span in spans:
        if not isinstance(run := span.fact, RunFact):
            continue
        for gpu_type, seats in nodes.by_type(run.gpu_ids, run.gpu_type).items():
            row: _Row = {
                "team": run.team or None,
                "project": run.project or None,
                "gpu_type": gpu_type,
                "start_ms": span.start_ms,
                "end_ms": end_ms if _lasts(span, end_ms) else span.end_ms,
                "gpus": float(seats.total()),
                "guarantee": run.guarantee,
            }
            if isinstance(run, ReplicaFact):
                replicas.append(row | {"replica_gpus": seats.total()})
                continue
            row["job"] = jobs[_job(span, run)]
            row["submit_ms"] = None if run.submitted_ms is None else min(run.submitted_ms, span.start_ms)
            row["nodes"] = None if "" in seats else len(seats)
            row["lost_to"] = losses.get((span.subject, span.start_ms))
            runs.append(row | {"has_start": True, "priority": run.priority.value})
    return runs, replicas


def _job(span: Span, run: RunFact) -> tuple[object, ...]:
    """Slurm submits a requeued job anew, and all of an array at once, so there its id tells."""
    if span.subject.startswith(_SLURM_RUN):
        return run.project, run.workload, span.subject.rpartition("-")[0]
    return run.project, run.workload, span.subject if run.submitted_ms is None else run.submitted_ms


def _fleets(nodes: _Nodes, source: int, pool: str, end_ms: int) -> Iterator[Fleet]:
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    node_ms: Counter[str] = Counter()
    for span, node in nodes.spans:
        if node.gpu_ids and _lasts(span, end_ms):
            sizes[node.gpu_type].append(len(node.gpu_ids))
        # While nobody watched, no fault could be recorded either.
        if node.gpu_ids and node.condition != "unknown":
            node_ms[node.gpu_type] += max(0, min(end_ms, span.end_ms or end_ms) - span.start_ms)
    for gpu_type, gpus in sorted(sizes.items()):
        _, commonest = max((nodes_of_size, size) for size, nodes_of_size in Counter(gpus).items())
        yield Fleet(source, pool, gpu_type, len(gpus), sum(gpus), commonest, node_ms[gpu_type])


def _guarantees(spans: Iterable[Span], nodes: _Nodes, end_ms: int) -> dict[str, Guarantee]:
    held: defaultdict[str, list[BlockFact]] = defaultdict(list)
    for span in spans:
        if isinstance(block := span.fact, BlockFact) and block.gpu_ids and _lasts(span, end_ms):
            held[block.guarantee].append(block)
    guarantees = {}
    for name, blocks in sorted(held.items()):
        types = list(nodes.by_type((gpu for block in blocks for gpu in block.gpu_ids), None))
        sizes = [len(block.gpu_ids) for block in blocks]
        # These are facts of record, and need not pass the rules for what a spec may say.
        guarantees[name] = Guarantee.model_construct(
            project=blocks[0].project,
            gpus=sum(sizes),
            gpu_type=types[0] if len(types) == 1 else None,
            block=gcd(*sizes),
        )
    return guarantees
