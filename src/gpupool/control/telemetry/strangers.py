"""Promise 1: puts on record each process on a guarantee's GPU that is no part of its work."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpupool.control.pool import Pool
from gpupool.control.telemetry.board import Latest, Look
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX
from gpupool.domain.node import Node
from gpupool.domain.units import MINUTE_MS
from gpupool.domain.wire.readings import GpuProcess
from gpupool.ledger.record.facts import Entry, StrangerFact, subject_of
from gpupool.policy.demand import BLOCK, Holding, Phase
from gpupool.policy.trespass import Origin, is_stranger

_FIRST_READING_MS = MINUTE_MS
_GONE_AFTER_MS = MINUTE_MS
"""So that a process that comes and goes is one breach, not hundreds."""


class Sighting(NamedTuple):
    subject: str
    fact: StrangerFact
    node: str
    last_ms: int
    is_there: bool = True


class StrangerWatch:
    def __init__(self, pool: Pool) -> None:
        self.sightings: Mapping[str, Sighting] = {}
        """By GPU id. Replaced whole, under the pool's lock."""
        self._pool = pool
        self._began_ms = pool.clock()
        self._holder_jobs: dict[str, str | None] = {}

    @property
    def present(self) -> dict[str, Sighting]:
        return {gpu_id: sighting for gpu_id, sighting in self.sightings.items() if sighting.is_there}

    def resume(self, read_until_ms: Mapping[str, int]) -> None:
        """Those that the last control plane left open were there until their node's last reading."""
        pool = self._pool
        spans = pool.store.readings.spans_under(subject_of(StrangerFact, ""))
        with pool.reading():
            nodes = {gpu: node.name for node in pool.nodes.values() for gpu in node.gpu_ids} if spans else {}
            sightings = {}
            for subject, start_ms, end_ms, fact in spans:
                if end_ms is None and isinstance(fact, StrangerFact):
                    node = nodes.get(fact.gpu_ids[0], "")
                    last_ms = max(start_ms + 1, read_until_ms.get(node, 0))
                    sightings[fact.gpu_ids[0]] = Sighting(subject, fact, node, last_ms)
            self.sightings = sightings

    def inspect(self, node: Node, looks: Sequence[Look]) -> None:
        pool = self._pool
        has_processes = any(gpu.processes for look in looks for gpu in look.gpus.values())
        has_sightings = any(gpu_id in self.sightings for gpu_id in node.gpu_ids)
        if not (has_sightings or (has_processes and self._has_blocks(node))):
            return
        with pool.reading():
            sightings = dict(self.sightings)
            with pool.changing():
                blocks = dict(self._blocks_on(node))
                for look in looks:
                    for index, gpu_id in enumerate(node.gpu_ids):
                        if index in blocks or gpu_id in sightings:
                            self._follow(sightings, node, index, look, blocks.get(index))
            self.sightings = sightings

    def close_unseen(self, latest: Mapping[str, Latest]) -> None:
        """Where readings have stopped, a stranger is on record for as long as it was seen."""
        pool = self._pool
        if not self.sightings:
            return
        with pool.reading():
            kept = {}
            with pool.changing():
                for gpu_id, sighting in self.sightings.items():
                    known = latest.get(sighting.node)
                    awaited_ms = max(self._began_ms, sighting.last_ms) + _FIRST_READING_MS
                    if pool.now_ms <= awaited_ms or (known and known.is_fresh(pool.now_ms)):
                        kept[gpu_id] = sighting
                    else:
                        _end(pool, sighting)
            self.sightings = kept

    def _follow(
        self, sightings: dict[str, Sighting], node: Node, index: int, look: Look, block: Holding | None
    ) -> None:
        pool, gpu_id, gpu = self._pool, node.gpu_ids[index], look.gpus.get(index)
        processes = (gpu.processes or ()) if gpu else ()
        stranger = next((one for one in processes if block and self._is_stranger(one, block, look)), None)
        end_ms = min(look.end_ms, pool.now_ms)
        if stranger is None or block is None:
            if gone := sightings.pop(gpu_id, None):
                if block is None or end_ms - gone.last_ms >= _GONE_AFTER_MS:
                    _end(pool, gone)
                else:
                    sightings[gpu_id] = gone._replace(is_there=False)
        elif gpu_id in sightings:
            last_ms = max(end_ms, sightings[gpu_id].last_ms)
            sightings[gpu_id] = sightings[gpu_id]._replace(last_ms=last_ms, is_there=True)
        else:
            words = f"{self._describe(stranger)} on GPU {index} of {node.name}"
            fact, start_ms = (
                StrangerFact((gpu_id,), _guarantee_of(block), words),
                min(look.start_ms, end_ms - 1),
            )
            name = f"{gpu_id}@{start_ms}"
            pool.record(name, fact, start_ms)
            pool.announce(
                "breach", fact.guarantee, f"a stranger is on a guaranteed GPU: {words}", at_ms=end_ms
            )
            sightings[gpu_id] = Sighting(subject_of(StrangerFact, name), fact, node.name, end_ms)

    def _has_blocks(self, node: Node) -> bool:
        """Without the lock, for which most nodes then never wait."""
        space = self._pool.state.nodes.get(node.name)
        holdings = map(self._pool.state.holdings.get, list(space.tenants) if space else ())
        return any(holding and holding.demand.ask.priority == BLOCK for holding in holdings)

    def _blocks_on(self, node: Node) -> Iterator[tuple[int, Holding]]:
        state = self._pool.state
        for tenant, placement in state.nodes[node.name].tenants.items() if node.name in state.nodes else ():
            holding = state.holdings[tenant]
            if holding.demand.ask.priority == BLOCK and holding.phase is Phase.RUNNING:
                yield from ((index, holding) for index in placement.gpus)

    def _is_stranger(self, process: GpuProcess, block: Holding, look: Look) -> bool:
        return is_stranger(
            process, self._origin(process, _guarantee_of(block)), look.start_ms - block.since_ms
        )

    def _origin(self, process: GpuProcess, guarantee: str) -> Origin:
        pool, run_id, job_id = self._pool, process.run_id, process.engine_job_id
        run = pool.runs.get(run_id or "") or (pool.store.readings.run(run_id) if run_id else None)
        if run is not None and run.guarantee == guarantee:
            return Origin.GUARANTEE
        if pool.is_on_cluster and (run_id or job_id):
            holder_ids = (pool.reservations[block].holder_id for block in pool.state.blocks[guarantee])
            if any(one and (one == run_id or (job_id and self._job_of(one) == job_id)) for one in holder_ids):
                return Origin.GUARANTEE
        if run is not None:
            return Origin.LIVE_WORK if run.stop_cause is None and run.ended_ms is None else Origin.ENDED_WORK
        if job_id is None or not pool.is_on_cluster:
            return Origin.OUTSIDE
        foreigner = pool.foreign.get(FOREIGN_PREFIX + job_id)
        return Origin.LIVE_WORK if foreigner and foreigner.job.placements else Origin.ENDED_WORK

    def _job_of(self, holder_id: str) -> str | None:
        if holder_id not in self._holder_jobs:
            tickets = self._pool.store.readings.tickets([holder_id])
            self._holder_jobs[holder_id] = tickets[0].engine_id if tickets else None
        return self._holder_jobs[holder_id]

    def _describe(self, process: GpuProcess) -> str:
        """Without its name, since everybody can read events."""
        pool = self._pool
        words = f"process {process.pid}" + (f" of Unix user {process.unix_user}" if process.unix_user else "")
        if run := pool.runs.get(process.run_id or ""):
            return f"{words}, from {pool.name_of(run.demand_id)},"
        return f"{words}, from Slurm job {process.engine_job_id}," if process.engine_job_id else words


def _guarantee_of(block: Holding) -> str:
    return block.demand.ask.guarantee or ""


def _end(pool: Pool, sighting: Sighting) -> None:
    pool.record_all([Entry(sighting.last_ms, sighting.subject, None)])
    words = f"no longer sees {sighting.fact.process}"
    pool.announce("guarantee", sighting.fact.guarantee, words, at_ms=sighting.last_ms)
