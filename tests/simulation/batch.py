"""A batch system that orders and places jobs itself, a random moment after each change."""

import random
from dataclasses import dataclass, replace

from gpupool.domain.clusters.history import Allocation
from gpupool.domain.node import NodeState, Placement
from gpupool.domain.units import SECOND_MS

REQUEUE_DELAY_MS = 2 * SECOND_MS


def whole_second(at_ms):
    return at_ms - at_ms % SECOND_MS


def partition_of(node):
    return "lab" if node.startswith("lab") else "main"


@dataclass(eq=False)
class Job:
    name: str
    unix_user: str
    account: str
    level: int
    nodes: int
    gpus: int
    gpu_type: str | None = None
    millicpus: int | None = None
    memory_mib: int | None = None
    partition: str | None = None
    """None is any that the pool manages."""
    limited_as: str | None = None
    """The team whose limit the batch system itself holds it to."""
    work_ms: int | None = None
    may_requeue: bool = True
    never_starts: bool = False
    is_test: bool = False
    number: str = ""
    submitted_ms: int = 0
    eligible_ms: int = 0
    restarts: int = 0
    pinned: tuple[str, ...] = ()
    placements: tuple[Placement, ...] = ()
    started_ms: int | None = None
    ends_ms: int | None = None

    def need_on(self, node):
        size = len(node.gpu_ids)
        return (
            node.millicpus * self.gpus // size if self.millicpus is None else self.millicpus,
            node.memory_mib * self.gpus // size if self.memory_mib is None else self.memory_mib,
        )


class Batch:
    def __init__(self, nodes, clock):
        self.nodes = nodes
        self.clock = clock
        self.dice = random.Random(0)
        self.is_managed = lambda node: False
        self.limit_of = lambda team, gpu_type: None
        self.jobs = {}
        self.fences = {}
        """Until when, by node."""
        self.orders = {}
        self.allocations = {}
        self.round_ms = None
        self._submissions = 0

    @property
    def running(self):
        return [job for job in self.jobs.values() if job.placements]

    def submit(self, job):
        self._submissions += 1
        job.number, job.submitted_ms = str(self._submissions), whole_second(self.clock())
        self.jobs[job.number] = job
        self.look_soon()
        return job

    def look_soon(self):
        if self.round_ms is None:
            self.round_ms = self.clock() + self.dice.choice((1, 300, 1000, 4000))

    def end(self, job):
        if self.jobs.pop(job.number, None):
            self._close_allocation(job)

    def requeue(self, job):
        """As in Slurm, it counts as newly submitted."""
        self._close_allocation(job)
        job.placements, job.started_ms, job.ends_ms, job.restarts = (), None, None, job.restarts + 1
        job.eligible_ms = self.clock() + REQUEUE_DELAY_MS
        job.submitted_ms = max(whole_second(self.clock()), job.submitted_ms + SECOND_MS)

    def next_round_ms(self):
        moments = [*self.fences.values(), *(job.eligible_ms for job in self.jobs.values() if job.eligible_ms)]
        return min([*moments, self.round_ms] if self.round_ms else moments, default=None)

    def schedule(self):
        """Returns the jobs that start. What cannot start holds up nothing behind it."""
        now_ms, self.round_ms, started = self.clock(), None, []
        self.fences = {node: until_ms for node, until_ms in self.fences.items() if until_ms > now_ms}
        waiting = [job for job in self.jobs.values() if not job.placements]
        for job in sorted(waiting, key=lambda job: (job.level < 4, not job.pinned, -job.level)):
            job.eligible_ms = job.eligible_ms if job.eligible_ms > now_ms else 0
            if not job.eligible_ms and not job.never_starts and (placements := self._room_for(job)):
                job.placements, job.started_ms = placements, whole_second(now_ms)
                job.ends_ms = job.work_ms and now_ms + job.work_ms
                if not job.is_test:
                    self._open_allocation(job)
                started.append(job)
        return started

    def _room_for(self, job):
        if self.is_over_limit(job):
            return None
        names = list(job.pinned or self.nodes)
        self.dice.shuffle(names)
        places = [place for name in names if (place := self._place(job, self.nodes[name]))]
        return tuple(places[: job.nodes]) if len(places) >= job.nodes else None

    def is_over_limit(self, job):
        limit = self.limit_of(job.limited_as, job.gpu_type) if job.gpu_type and job.gpus else None
        peers = (
            one for one in self.running if (one.limited_as, one.gpu_type) == (job.limited_as, job.gpu_type)
        )
        return limit is not None and sum(one.gpus * one.nodes for one in (*peers, job)) > limit

    def _place(self, job, node):
        is_its_own = partition_of(node.name) == job.partition if job.partition else self.is_managed(node.name)
        is_open = node.state is NodeState.READY and node.name not in self.fences
        order = self.orders.get(node.name)
        is_open = is_open and (order is None or (order == "keep" and node.name in job.pinned))
        if not (is_its_own and is_open and job.gpu_type in (None, node.gpu_type)):
            return None
        taken = [place for one in self.running for place in one.placements if place.node == node.name]
        free = sorted(set(range(len(node.gpu_ids))).difference(*(place.gpus for place in taken)))
        millicpus, memory_mib = job.need_on(node)
        if (
            len(free) < job.gpus
            or millicpus + sum(place.millicpus for place in taken) > node.millicpus
            or memory_mib + sum(place.memory_mib for place in taken) > node.memory_mib
        ):
            return None
        return Placement(node.name, tuple(sorted(self.dice.sample(free, job.gpus))), millicpus, memory_mib)

    def _open_allocation(self, job):
        seats = {place.node: place.gpus for place in job.placements}
        whose = job.number, job.name, job.unix_user, job.account
        when = job.submitted_ms, job.started_ms, None
        key = f"{job.number}-{job.restarts}"
        self.allocations[key] = Allocation(
            key, *whose, *when, tuple(seats), job.gpus * job.nodes, None, seats
        )

    def _close_allocation(self, job):
        if job.placements and not job.is_test:
            key = f"{job.number}-{job.restarts}"
            self.allocations[key] = replace(self.allocations[key], end_ms=whole_second(self.clock()))
        self.look_soon()
