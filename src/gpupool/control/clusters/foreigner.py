"""A foreign job, with whose it is under the policy."""

from typing import NamedTuple

from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.priority import Priority
from gpupool.ledger.record.attribution import Owner


class Foreigner(NamedTuple):
    job: ForeignJob
    owner: Owner
    priority: Priority

    @property
    def title(self) -> str:
        """Names in a cluster are any text, and need not be unique."""
        name = "".join(char if char.isprintable() else repr(char)[1:-1] for char in self.job.name[:60])
        return f"{name} ({self.job.id})"
