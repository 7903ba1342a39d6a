"""What came of a workload, in the same terms for a real pool and for the simulator."""

from typing import NamedTuple


class Outcome(NamedTuple):
    job_gpu_s: float
    replica_gpu_s: float
    makespan_s: float
    """From the workload's beginning to the last instruction of its last job."""
    waits_s: list[float]
    """Of each job: all the time from its submission to its end in which it had no process."""
    evictions: int

    @property
    def gpu_hours(self) -> float:
        return (self.job_gpu_s + self.replica_gpu_s) / 3600

    @property
    def mean_wait_s(self) -> float:
        return sum(self.waits_s) / len(self.waits_s)
