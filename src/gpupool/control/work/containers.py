"""What the pool's policy allows of images and mounts."""

import json
import posixpath

from gpupool.domain.container import Allowance, Container, Mount, is_within
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.containers import Containers, parse_mount
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import WorkSpec


def check_container(policy: PoolSpec, spec: WorkSpec, owner: str | None) -> None:
    """`owner` is a single-user pool's."""
    if spec.image is None:
        return
    check_runtime(policy, owner)
    for position, mount in enumerate(map(parse_mount, spec.mounts)):
        if not posixpath.isabs(mount.source):
            problem = f"the mount's source {mount.source!r} must be an absolute path on the server"
            raise InvalidInput(problem, ("mounts", position))
        if not any(allowance.permits(mount) for allowance in policy.containers.allowances):
            raise InvalidInput(_refusal(policy.containers, mount), ("mounts", position))


def check_runtime(policy: PoolSpec, owner: str | None) -> None:
    if policy.containers.runtime == "docker" and (owner is None or policy.engine != "local"):
        raise InvalidInput(
            "only a single-user pool on one machine runs Docker, since whoever can use its daemon is root. "
            "An admin sets `containers: {runtime: podman}`, or apptainer or pyxis",
            ("containers", "runtime"),
        )


def container_of(policy: PoolSpec, spec: WorkSpec) -> Container | None:
    """With what the policy allows now, so that no later run keeps a mount that was withdrawn."""
    if spec.image is None:
        return None
    return Container(
        image=spec.image,
        mounts=tuple(map(parse_mount, spec.mounts)),
        allowed=policy.containers.allowances,
        workdir=spec.workdir,
        chosen_variables=(*spec.env, *spec.secrets),
        runtime=policy.containers.runtime,
        program=policy.containers.program,
    )


def _refusal(containers: Containers, mount: Mount) -> str:
    wanted = json.dumps([*containers.allowed_mounts, str(Allowance(mount.source, mount.is_read_only))])
    cure = f"containers: {{allowed_mounts: {wanted}}}"
    if any(is_within(mount.source, allowance.folder) for allowance in containers.allowances):
        return (
            f"{mount.source} may only be read. Write {mount}:ro, or an admin sets in the pool's spec: {cure}"
        )
    return f"the pool does not allow mounting {mount.source}. An admin sets in the pool's spec: {cure}"
