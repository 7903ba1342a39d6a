"""What the pool's policy allows of images and mounts."""

from gpupool.domain.container import Container
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import WorkSpec


def check_container(policy: PoolSpec, spec: WorkSpec, owner: str | None) -> None:
    """`owner` is a single-user pool's."""


def container_of(policy: PoolSpec, spec: WorkSpec) -> Container | None:
    return None
