"""A job or an endpoint, as the pool keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpupool.domain.priority import Priority
from gpupool.domain.rollout import Rollout
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState


@dataclass(frozen=True, slots=True)
class Workload:
    id: str
    name: str
    project: str
    team: str
    user: str
    unix_user: str
    priority: Priority
    spec: JobSpec | EndpointSpec
    inherited_env: Mapping[str, str]
    """From the submitter's shell, such as PATH. Not part of what makes two specs identical."""
    submitted_ms: int
    gpu_type: str | None = None
    """On a cluster, chosen for work that names none and needs one."""
    attempts: int = 0
    failures: int = 0
    evictions: int = 0
    has_given_way: bool = False
    setbacks: int = 0
    """Failures and losses in a row, which set the pause before the next run."""
    not_before_ms: int = 0
    last_problem: str = ""
    """What the last setback was."""
    could_not_start: bool = False
    """The last run of this revision never began. It evicts nothing more until one does."""
    stopped_by: str | None = None

    prerequisites: tuple[str, ...] = ()
    """The ids for which the names of `after`, and then of `after_any`, stood at its submission."""
    shares_files_of: str | None = None
    """A job before it, in whose copy of their upload it runs."""
    awaited: tuple[str, ...] = ()
    """The ids of what must yet succeed, or become ready, before it is queued."""
    awaited_ends: tuple[str, ...] = ()
    """And of what must only end."""
    tasks_made: int = 0
    """By an array, which runs nothing itself. Its `failures` count the tasks that did not succeed."""
    array_id: str | None = None
    """Set in each task of an array, which is a job like any other."""

    revision: int = 1
    """For an endpoint, a digest of what its replicas run. It has no order."""
    slots: tuple[int, ...] = ()
    """A number for each replica that an endpoint should have."""
    next_slot: int = 1
    wanted_replicas: int | None = None
    """What its load and schedules last called for. It has a slot more while a replica is replaced."""
    moving_slot: int | None = None
    """A spilled replica that is being replaced by one in the guarantee."""
    serving_slots: tuple[int, ...] = ()
    """Those that were ready when the revision changed. They stay through a crash, until replaced."""
    spare_slots: tuple[int, ...] = ()
    """Those that only requests of low priority call for."""
    rollout: Rollout = Rollout()  # noqa: RUF009 - it is frozen

    ended_ms: int | None = None
    final_state: WorkloadState | None = None
    reason_code: str | None = None
    reason: str | None = None
    exit_code: int | None = None

    @property
    def kind(self) -> str:
        return self.spec.kind

    @property
    def serving(self) -> EndpointSpec:
        """The spec of what is known to be an endpoint."""
        assert isinstance(self.spec, EndpointSpec)
        return self.spec

    @property
    def indices(self) -> range:
        """Of an array's tasks. Empty for anything else."""
        spec = self.spec
        return spec.array if self.array_id is None and isinstance(spec, JobSpec) and spec.array else range(0)

    @property
    def uploads_id(self) -> str:
        return self.shares_files_of or self.array_id or self.id

    @property
    def is_held_back(self) -> bool:
        return bool(self.awaited or self.awaited_ends)

    @property
    def is_on_trial(self) -> bool:
        return self.rollout.good is not None and self.rollout.good.revision != self.revision

    @property
    def live_versions(self) -> list["Workload"]:
        """Itself, and during a trial also as it would be if the update were undone."""
        good = self.rollout.good
        return [self, replace(self, spec=good.spec)] if good and self.is_on_trial else [self]

    def demand_id(self, slot: int) -> str:
        return f"{self.id}:{slot}"

    @property
    def demand_ids(self) -> list[str]:
        """What should be waiting or running."""
        if self.stopped_by is not None or self.is_held_back or self.indices:
            return []
        return [self.id] if self.kind == "job" else [self.demand_id(slot) for slot in self.slots]


def workload_id_of(demand_id: str) -> str:
    return demand_id.partition(":")[0]
