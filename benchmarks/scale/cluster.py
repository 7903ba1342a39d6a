"""The same pool as the loop has it on Slurm, where each waiting job is also in the cluster's queue."""

from collections.abc import Collection, Sequence

from benchmarks.no_gateway import NoGateway
from benchmarks.scale.engine import StandInEngine
from benchmarks.scale.looped_pool import LoopedPool
from gpupool.control.clusters import tickets
from gpupool.control.loop import ControlLoop
from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.report import RunReport, TaskReport, Wait
from gpupool.engines.protocol import Launch, NodeOrder, Pin
from gpupool.policy.rules import Rules


class _QueueingCluster(StandInEngine):
    """Whatever it is given lacks only room, and never starts. Asking it costs nothing, unlike `squeue`."""

    @property
    def cluster(self) -> "_QueueingCluster":
        return self

    def start(self, launch: Launch) -> None:
        self.queue(launch.run_id)

    def queue(self, ticket_id: str) -> None:
        self.reports[ticket_id] = RunReport((TaskReport(),), wait=Wait("Priority", needs_only_room=True))

    def steward(self, stewardship: Stewardship) -> None:
        pass

    def order(self, orders: Sequence[NodeOrder]) -> None:
        pass

    def pin(self, pins: Sequence[Pin]) -> None:
        pass

    def evict(self, jobs: Collection[ForeignJob]) -> None:
        pass

    def answers(self, node: str) -> bool:
        return True


def move_to_cluster(looped: LoopedPool) -> None:
    pool = looped.pool
    cluster = looped.engine = _QueueingCluster(list(pool.nodes.values()), lambda: looped.now_ms)
    cluster.adopt(pool.runs.values())
    with pool.changing():
        pool.save_policy(pool.spec.model_copy(update={"engine": "slurm"}))
        pool.state.set_rules(Rules.of(pool.spec))
        pool.save_stewardship(Stewardship("managing"))
        tickets.issue(pool)
    for ticket in pool.tickets.values():
        cluster.queue(ticket.id)
    looped.loop = ControlLoop(pool, cluster, NoGateway())
    looped.settle()
