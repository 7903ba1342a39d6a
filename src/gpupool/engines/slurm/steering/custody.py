"""Carries out the pool's orders for nodes, with all that they mean for the jobs there."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.engines.protocol import NodeOrder
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms
from gpupool.engines.slurm.observing import soperator
from gpupool.engines.slurm.observing.inventory import NodeRow, read_node_rows
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.observing.site import Site
from gpupool.engines.slurm.steering.attempts import Attempts
from gpupool.engines.slurm.steering.fences import Fences
from gpupool.engines.slurm.steering.orders import Orders
from gpupool.engines.slurm.steering.passes import Admitted, Passes
from gpupool.engines.slurm.steering.requeues import Requeues
from gpupool.engines.slurm.steering.reservations import of_the_site, read_reservations
from gpupool.engines.slurm.work.runs import Runs

Pinned = Mapping[str, tuple[str, ...]]


class Custody:
    def __init__(
        self,
        commands: Commands,
        fences: Fences,
        requeues: Requeues,
        runs: Runs,
        operator: soperator.Soperator,
    ) -> None:
        self._soperator = operator
        self._commands = commands
        self._fences = fences
        self._requeues = requeues
        self._runs = runs
        self.attempts = Attempts(commands)
        self.orders = Orders(self.attempts, self._may_update)
        self.passes = Passes(self.attempts)
        self.reserved: Mapping[str, str] = {}
        """The site's own reservation on each node that is in one now."""
        self._read_under: Stewardship | None = None

    @property
    def has_traces(self) -> bool:
        return bool(self.orders.standing or self.passes.holders)

    def look(self, rows: Sequence[NodeRow], stewardship: Stewardship, site: Site) -> None:
        # A node shows its reservation only after some seconds.
        has_any = self._fences.nodes or self.has_traces or any(row.is_reserved for row in rows)
        # Soperator undrains a node into a reservation.
        has_any = has_any or bool(self._soperator.causes)
        is_due = has_any or self.attempts.is_in_doubt or stewardship != self._read_under
        reservations = read_reservations(self._commands) if is_due else []
        self._read_under, self.attempts.is_in_doubt = stewardship, False
        is_steward = stewardship.mode != "read_only"
        self._fences.look(reservations, stewardship.manages)
        self.reserved = of_the_site(reservations)
        self._soperator.look(site, rows, self.reserved)
        self.orders.look(rows, reservations, is_steward, self._soperator.causes or ())
        self.passes.look(reservations, is_steward)

    def order(self, orders: Sequence[NodeOrder], others: Collection[Job]) -> None:
        """`others` are the jobs that are not the pool's."""
        others = [job for job in others if not job.reservation.startswith(soperator.RESERVATION_PREFIX)]
        has_down = any(order.kind == "down" for order in orders)
        jobs = (*others, *self._runs.jobs.lines.values()) if has_down else ()
        to_end = self.orders.close(
            orders, {node for job in _live(jobs) for node in expand_hosts(job.node_list)}
        )
        # First, or a gang's sound nodes would go to whatever waits.
        self.orders.reserve()
        if to_end:
            self._end_jobs(to_end, [job for job in _live(others) if job.holds_gpus and _is_on(job, to_end)])
        self.orders.reopen()
        since_ms = {order.node: order.crashed_since_ms for order in orders if order.crashed_since_ms}
        self._requeues.revive([job for job in others if _has_crashed(job, since_ms)] if since_ms else ())

    def _end_jobs(self, nodes: Collection[str], struck: Collection[Job]) -> None:
        self._runs.jobs.give_up(nodes)
        if self._soperator.causes is not None:
            # Soperator waits for a node to be idle and drained, which one that is down never is.
            self._requeues.evict(struck)
            return
        self._requeues.expect(struck)
        for node in nodes:
            self.orders.set_down(node)

    def _may_update(self, node: str) -> bool:
        """Slurm has no conditional update, so this looks once more, just before."""
        if self._soperator.causes is None:
            return True
        try:
            rows = read_node_rows(self._commands, only=node)
        except Refused:
            return False
        return not any(soperator.cause_of(row, self.reserved.get(node)) for row in rows)

    def admitted(self, pinned: Pinned, jobs: Mapping[str, Job], fenced: Collection[str]) -> Admitted:
        """A pass would also take its job through a fence, and into the site's reservations."""
        kept, barred = self.orders.kept, {*fenced, *self.reserved}
        return {
            reference: frozenset(kept.intersection(nodes))
            for reference, nodes in pinned.items()
            if (job := jobs.get(reference)) and job.waits and not job.is_in_sites_reservation
            if not kept.isdisjoint(nodes) and barred.isdisjoint(nodes)
        }


def _live(jobs: Iterable[Job]) -> Iterable[Job]:
    return (job for job in jobs if job.holds_gpus or job.is_completing)


def _is_on(job: Job, nodes: Collection[str]) -> bool:
    return any(node in nodes for node in expand_hosts(job.node_list))


def _has_crashed(job: Job, since_ms: Mapping[str, int]) -> bool:
    if job.state != "F" or (end_ms := parse_time_ms(job.end_time)) is None:
        return False
    # Slurm cuts times down to seconds.
    on = (since_ms[node] for node in expand_hosts(job.node_list) if node in since_ms)
    return any(first_ms // 1000 * 1000 <= end_ms for first_ms in on)
