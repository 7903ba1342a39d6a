"""Every GPU at one moment: whose it is, and what it does."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from gpupool.control.holders import Holder, by_gpu, guaranteed_gpus, holders
from gpupool.control.pool import Pool
from gpupool.control.telemetry.board import Latest
from gpupool.control.views.pool_views import doubt_about
from gpupool.domain.node import Node, NodeState
from gpupool.domain.views.telemetry import BUCKET_OF_STATE, LiveGpu, ProcessInfo
from gpupool.domain.wire.readings import GpuReading
from gpupool.ledger.measures.samples import is_busy

_MEASURES = (
    "utilization",
    "sm_activity",
    "memory_used_bytes",
    "memory_total_bytes",
    "power_w",
    "temperature_c",
)

_SERVICEABLE = (NodeState.READY, NodeState.DRAINING, NodeState.SPARE)


class Seat(NamedTuple):
    node: Node
    number: int
    state: str
    holder: Holder | None
    guarantee: str | None
    has_stranger: bool
    reading: GpuReading | None
    """None unless it is fresh."""
    idle_s: float | None


class Survey:
    def __init__(
        self, pool: Pool, latest: Mapping[str, Latest], with_strangers: Collection[str], only: str = ""
    ) -> None:
        """Under the pool's lock. It only copies, and all else is done without. `only` names one node."""
        self.now_ms = pool.clock()
        self.spec = pool.spec
        wanted = (node for node in pool.nodes.values() if only in ("", node.name))
        self.nodes = sorted(wanted, key=lambda node: (len(node.name), node.name))
        self.latest = dict(latest)
        self._with_strangers = with_strangers
        self._doubted = {node.name for node in self.nodes if doubt_about(pool, node)}
        self._holders = list(holders(pool, [only] if only else None))
        self._guaranteed = guaranteed_gpus(pool)

    def seats(self) -> list[Seat]:
        held = by_gpu(self._holders)
        return [
            self._seat(node, index, held[node.name].get(index))
            for node in self.nodes
            for index in range(len(node.gpu_ids))
        ]

    def age_s(self, node: Node) -> float | None:
        latest = self.latest.get(node.name)
        return None if latest is None else max(0, self.now_ms - latest.look.end_ms) / 1000

    def view(self, seat: Seat, may_see: Callable[[str | None], bool]) -> LiveGpu:
        """`may_see` says whether the caller may see a project's processes."""
        node, holder, reading, latest = seat.node, seat.holder, seat.reading, self.latest.get(seat.node.name)
        project, team = self.owner(seat)
        known: dict[str, Any] = {}
        if holder:
            known |= {"workload_id": holder.workload_id, "workload": holder.name, "user": holder.user}
        if reading:
            known |= {name: getattr(reading, name) for name in _MEASURES}
            if reading.processes is not None and may_see(project):
                known["processes"] = [
                    ProcessInfo(
                        pid=one.pid, name=one.name, unix_user=one.unix_user, memory_bytes=one.memory_bytes
                    )
                    for one in reading.processes
                ]
        if latest:
            is_fresh = latest.is_fresh(self.now_ms)
            known["problem"] = (
                latest.problem_of(seat.number) if is_fresh else "its node's readings have stopped"
            )
        return LiveGpu(
            node=node.name,
            index=seat.number,
            uuid=self.uuid(seat),
            gpu_type=node.gpu_type,
            virtual=node.virtual,
            state=seat.state,
            idle_seconds=seat.idle_s,
            guarantee=seat.guarantee,
            has_stranger=seat.has_stranger,
            project=project,
            team=team,
            age_seconds=self.age_s(node),
            **known,
        )

    def owner(self, seat: Seat) -> tuple[str | None, str | None]:
        """Its project and team."""
        if seat.holder:
            return seat.holder.project, seat.holder.team
        guarantee = self.spec.guarantees.get(seat.guarantee or "")
        return (guarantee.project, self.spec.team_of(guarantee.project)) if guarantee else (None, None)

    def uuid(self, seat: Seat) -> str | None:
        latest = self.latest.get(seat.node.name)
        last = latest.look.gpus.get(seat.number) if latest else None
        return last.uuid if last else None

    def _seat(self, node: Node, index: int, holder: Holder | None) -> Seat:
        latest, guarantee = self.latest.get(node.name), self._guaranteed.get((node.name, index))
        reading = latest.look.gpus.get(index) if latest and latest.is_fresh(self.now_ms) else None
        state, idle_s = self._unheld_state(node, guarantee) if holder is None else "unmeasured", None
        # A reading from before it started is of whoever had the GPU then.
        if holder and latest and reading and holder.started_ms and holder.started_ms < latest.look.end_ms:
            was_busy = is_busy(reading.utilization, reading.sm_activity)
            if was_busy is False:
                since_ms = max(latest.idle_since_ms[index], holder.started_ms)
                state, idle_s = "idle", (latest.look.end_ms - since_ms) / 1000
            elif was_busy:
                state = "busy"
        has_stranger = node.gpu_ids[index] in self._with_strangers
        return Seat(node, index, state, holder, guarantee, has_stranger, reading, idle_s)

    def _unheld_state(self, node: Node, guarantee: str | None) -> str:
        if node.name in self._doubted or node.state is NodeState.UNKNOWN:
            return "unknown"
        if node.state not in _SERVICEABLE:
            return "down"
        return "standby" if guarantee else "free"


def count_states(seats: Collection[Seat]) -> dict[str, int]:
    counts = Counter(seat.state for seat in seats)
    return {state: counts[state] for state in BUCKET_OF_STATE}
