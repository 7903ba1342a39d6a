"""Which runtime this node uses."""

import os
import shutil

from gpupool.runner.command import CANNOT_RUN, NOT_FOUND, CannotStart
from gpupool.runner.containers.apptainer import Apptainer
from gpupool.runner.containers.docker import Docker
from gpupool.runner.containers.enroot import Enroot
from gpupool.runner.containers.podman import Podman
from gpupool.runner.containers.runtime import Runtime, own_variables
from gpupool.runner.spec import ContainerSpec

_ON_ONE_MACHINE: tuple[type[Runtime], ...] = (Podman, Docker, Apptainer, Enroot)
_ON_SLURM: tuple[type[Runtime], ...] = (Enroot, Apptainer, Podman)


def choose(container: ContainerSpec) -> tuple[type[Runtime], str]:
    """With the path of its program."""
    named, image = container["runtime"], container["image"]
    kinds = [
        kind
        for kind in (_ON_SLURM if "SLURM_JOB_ID" in os.environ else _ON_ONE_MACHINE)
        if (kind is not Docker or container["may_use_docker"])
        and (kind.name == named if named else _can_read(kind, image))
    ]
    if not kinds:
        raise CannotStart(CANNOT_RUN, f"cannot start {image}: {named} is only for single-user pools")
    programs = {kind: container["program"] or kind.name for kind in kinds}
    for kind, program in programs.items():
        if path := shutil.which(program, path=own_variables()["PATH"]):
            return kind, path
    raise CannotStart(
        NOT_FOUND,
        f"cannot start {image}: {os.uname().nodename} has no {' or '.join(programs.values())}. "
        "An admin installs one, or sets `containers: {runtime: NAME, program: PATH}` in the pool's spec",
    )


def _can_read(kind: type[Runtime], image: str) -> bool:
    if not image.startswith("/"):
        return True
    return kind is Apptainer or (kind is Enroot and not image.endswith(".sif"))
