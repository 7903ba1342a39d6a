"""Lets a pinned job onto kept nodes, through a reservation of its own that overlaps theirs.

Slurm deletes no reservation that a job names, so a pass is taken back as soon as its job runs.
"""

from collections.abc import Collection, Iterable, Mapping

from gpupool.domain.clusters.slurm_names import PASS_PREFIX
from gpupool.engines.slurm.notation import is_nothing
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.steering.attempts import Attempts
from gpupool.engines.slurm.steering.reservations import FOR_GOOD, Reservation, named

# FLEX is for a job that is pinned to other nodes too, which must stay open to all.
_FLAGS = "Flags=IGNORE_JOBS,OVERLAP,FLEX,NO_HOLD_JOBS_AFTER_END"

Admitted = Mapping[str, frozenset[str]]
"""The kept nodes of each waiting job that may enter them, by its reference."""


class Passes:
    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        self._nodes: dict[str, frozenset[str]] = {}
        self._named: set[str] = set()
        """Jobs that were given theirs since the last look."""

    @property
    def holders(self) -> Collection[str]:
        return self._nodes.keys()

    def look(self, reservations: Iterable[Reservation], is_steward: bool) -> None:
        self._named = set()
        self._nodes = {
            reference: frozenset(one.nodes)
            for reference, one in named(reservations, PASS_PREFIX).items()
            if is_steward or reference in self._nodes  # the others are another pool's
        }

    def take_back(self, admitted: Admitted, jobs: Mapping[str, Job]) -> None:
        """Before a job's pin changes: with its pass, it could enter any reservation's nodes."""
        for reference in [one for one, nodes in self._nodes.items() if admitted.get(one) != nodes]:
            job, purpose = jobs.get(reference), f"take back the pass of job {reference}"
            if job is not None and job.is_completing:
                continue
            has_it = job is not None and (job.has_pass or reference in self._named)
            is_live = job is not None and (job.waits or job.holds_gpus)
            if (
                has_it
                and is_live
                and not self._attempts.ask(purpose, "update", f"JobId={reference}", "Reservation=")
            ):
                continue
            if self._attempts.ask(purpose, "delete", f"ReservationName={PASS_PREFIX}{reference}"):
                del self._nodes[reference]

    def give(self, admitted: Admitted, jobs: Mapping[str, Job]) -> None:
        for reference, nodes in admitted.items():
            job, name = jobs[reference], f"{PASS_PREFIX}{reference}"
            purpose = f"let job {reference} onto {', '.join(sorted(nodes))}"
            if reference not in self._nodes:
                terms = f"Nodes={','.join(sorted(nodes))}", f"Users={job.user}", "StartTime=now", FOR_GOOD
                if not self._attempts.ask(
                    purpose, "create", "reservation", f"ReservationName={name}", *terms, _FLAGS
                ):
                    continue
                self._nodes[reference] = nodes
            elif (
                reference in self._named or not is_nothing(job.reservation) or self._nodes[reference] != nodes
            ):
                continue
            if self._attempts.ask(purpose, "update", f"JobId={reference}", f"Reservation={name}"):
                self._named.add(reference)
