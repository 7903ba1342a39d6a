"""The priority that work gets."""

from gpupool.domain.errors import InvalidInput
from gpupool.domain.priority import Priority
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec


def capped_priority(policy: PoolSpec, team: str, spec: JobSpec | EndpointSpec) -> Priority:
    highest = policy.max_priority_of(team)
    spills = isinstance(spec, EndpointSpec) and spec.guarantee is not None
    asked = spec.priority or (highest if spills else Priority.NORMAL)
    return asked if asked.level <= highest.level else highest


def admitted_priority(policy: PoolSpec, team: str, spec: JobSpec | EndpointSpec) -> Priority:
    highest = policy.max_priority_of(team)
    if spec.priority is not None and spec.priority.level > highest.level:
        raise InvalidInput(
            f"team '{team}' may use priorities up to {highest}, not {spec.priority}. "
            "An admin raises that with the team's `max_priority`",
            ("priority",),
        )
    return capped_priority(policy, team, spec)
