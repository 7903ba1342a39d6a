"""What every container runtime is asked: which calls of its program make, run and remove a container."""

import os
import pwd
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from typing import ClassVar, NamedTuple

from gpupool.domain.container import CHECKPOINT_FOLDER, Mount
from gpupool.runner.command import CANNOT_RUN, NOT_FOUND, CannotStart
from gpupool.runner.containers.scratch import Scratch
from gpupool.runner.environment import account_variables
from gpupool.runner.spec import ContainerSpec, TaskSpec

INFINIBAND = "/dev/infiniband"

# They describe the host's files. The image has its own.
_HOST_VARIABLES = {"HOME", "SHELL", "PATH", "PWD", "SLURM_CONF", "LC_ALL"}
_HOST_VARIABLES |= {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH"}
# In the words of catatonit and tini, and then of Apptainer.
_MISSING_PROGRAM = re.compile(
    r'(failed to exec pid1|exec .* failed): No such file|^"[^"]*": executable file not found'
)


class Call(NamedTuple):
    arguments: list[str]
    purpose: str = ""
    """What cannot be done if it fails. Without one it is a question, and its output is dropped."""
    secret_file: bytes = b""
    """What it reads from /proc/self/fd/0, which no file system holds."""
    env: Mapping[str, str] = {}


Preparation = Generator[Call, bool, None]
"""It is sent whether each call succeeded."""


class Runtime(ABC):
    name: ClassVar[str]
    complaint: ClassVar[re.Pattern[str]]
    """Finds the runtime's own words, in the log of a container that did not start."""
    has_init: ClassVar[bool] = True
    """The command runs under an init, in a PID namespace."""
    has_daemon: ClassVar[bool] = False
    """The container does not descend from the runner."""

    def __init__(self, program: str, task: TaskSpec, container: ContainerSpec, scratch: Scratch) -> None:
        self.program = program
        self._task = task
        self._container = container
        self._scratch = scratch
        self._image = container["image"]

    @abstractmethod
    def prepare(self) -> Preparation: ...

    @abstractmethod
    def run(self, mounts: list[Mount]) -> Call:
        """It lasts as long as the container, and exits with the command's status."""

    @abstractmethod
    def removal(self) -> list[str]:
        """A whole command, or none if nothing outlasts the processes."""

    def client_variables(self) -> dict[str, str]:
        """None of them is the run's to choose, so a run cannot redirect the runtime."""
        variables = own_variables()
        # Its helpers may lie beside it, as in a module or a conda environment.
        return variables | {"PATH": f"{variables['PATH']}:{os.path.dirname(self.program)}"}

    def start_failure(self, output: str) -> CannotStart | None:
        if not (found := self.complaint.findall(output)):
            return None
        if self._task["command"] and _MISSING_PROGRAM.search(found[-1]):
            return CannotStart(NOT_FOUND, f"cannot run {self._task['command'][0]}: {self._image} lacks it")
        return CannotStart(CANNOT_RUN, f"{self.name} cannot start {self._image}: {found[-1].strip()}")

    def _variables(self) -> dict[str, str]:
        chosen = set(self._container["chosen_variables"])
        outside = _HOST_VARIABLES - chosen
        return {
            **{name: value for name, value in self._task["env"].items() if name not in outside},
            **({} if "LANG" in chosen else {"LANG": "C.UTF-8"}),
            "GPUPOOL_CHECKPOINT_DIR": CHECKPOINT_FOLDER,
        }

    def _has_gpus(self) -> bool:
        if (uuids := self._container["gpu_uuids"]) is not None:
            return bool(uuids)
        return bool(self._task["env"].get("CUDA_VISIBLE_DEVICES")) and os.path.exists("/dev/nvidiactl")

    def _needs_infiniband(self) -> bool:
        return self._has_gpus() and os.path.isdir(INFINIBAND)

    def _image_file(self) -> str | None:
        if not self._image.startswith("/"):
            return None
        # A folder as the image would be a mount that no admin allowed.
        if not os.path.isfile(self._image):
            cause = "is not a file" if os.path.exists(self._image) else "does not exist"
            raise CannotStart(CANNOT_RUN, f"the image {self._image} {cause} on {os.uname().nodename}")
        return self._image

    def _image_name(self) -> str:
        """As Docker spells it."""
        return self._image.removeprefix("docker://").replace("#", "/")


def own_variables() -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.geteuid())
        variables = account_variables(user.pw_name, user.pw_dir, "/bin/sh")
    except KeyError:
        variables = account_variables(str(os.geteuid()), "/", "/bin/sh")
    return variables | {"LANG": "C.UTF-8"}
