"""What a cluster that gpupool has built adds to whichever policy its pool is given."""

from pydantic import BaseModel, Field

from gpupool.domain.specs.pool import Commitment, PoolSpec, User


class Groundwork(BaseModel, frozen=True):
    """Written by the cluster's keeper, which may be of another version, so unknown keys are passed over."""

    name: str
    socket: str
    url: str
    gateway_url: str
    tester: str
    names: tuple[str, ...] = ()
    """By which clients know the head."""
    users: tuple[str, ...] = ()
    spares: int | None = None
    commitments: dict[str, Commitment] = Field(default_factory=dict)
    replaceable: tuple[str, ...] = ()

    def under(self, spec: PoolSpec) -> PoolSpec:
        """A policy's own commitments may be these same GPUs under other names, so none is added to them."""
        tests = spec.health.tests.model_copy(update={"run_as": spec.health.tests.run_as or self.tester})
        spares = spec.health.spares if self.spares is None else self.spares
        has_own_commitments = bool(spec.commitments.keys() - self.commitments.keys())
        return spec.model_copy(
            update={
                "name": self.name if spec.name == PoolSpec().name else spec.name,
                "users": {name: User(unix_user=name) for name in self.users} | spec.users,
                "health": spec.health.model_copy(update={"tests": tests, "spares": spares}),
                "commitments": spec.commitments if has_own_commitments else self.commitments,
            }
        )
