"""What seldom changes in a cluster, so that all that follows from it can be kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.engines.slurm.notation import expand_hosts
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.observing.terms import Terms


@dataclass(frozen=True)
class Layout:
    partitions: Mapping[str, tuple[str, ...]]
    """With their GPU nodes."""
    stewardship: Stewardship
    gpus: Mapping[str, int]
    """Of each GPU node."""
    terms: Terms
    contested: frozenset[str]
    """Their waiting jobs get any room on their nodes before a lower tier, whatever its priority."""
    _barred: dict[object, frozenset[str]] = field(default_factory=dict, compare=False)

    @cached_property
    def managed_partitions(self) -> tuple[str, ...]:
        return tuple(
            name for name, nodes in self.partitions.items() if nodes and self.stewardship.covers(name)
        )

    @cached_property
    def managed_nodes(self) -> frozenset[str]:
        return frozenset(node for name in self.managed_partitions for node in self.partitions[name])

    def barred_for(
        self, job: Job, nodes: int, excluded: str = "", is_endless: bool = False
    ) -> frozenset[str]:
        """The managed nodes where Slurm would not start this waiting job, however empty they were."""
        key = job.partitions, job.user, job.account, job.qos, job.time_limit, nodes, excluded, is_endless
        if key not in self._barred:
            terms, usable = self.terms, set[str]()
            for name in set(job.partitions.split(",")).intersection(self.managed_partitions):
                # Endless work takes whatever limit lets it start, which is lifted afterwards.
                minutes = 0 if is_endless else terms.minutes_of(job, name)
                if minutes <= terms.max_minutes(name) and terms.admits(name, job, nodes):
                    above = (other for other in self.contested if terms.tier(other) > terms.tier(name))
                    nodes_left = set(self.partitions[name]).difference(
                        *(self.partitions.get(one, ()) for one in above)
                    )
                    usable.update(
                        one for one in nodes_left if minutes <= terms.reserved_in_minutes.get(one, minutes)
                    )
            self._barred[key] = self.managed_nodes - usable.difference(expand_hosts(excluded))
        return self._barred[key]
