"""What every container runtime is asked: which calls of its program make, run and remove a container."""

import os
import pwd
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from typing import ClassVar, NamedTuple

from gpupool.domain import upload
from gpupool.domain.container import CHECKPOINT_FOLDER, Mount
from gpupool.runner.command import CANNOT_RUN, NOT_FOUND, CannotStart
from gpupool.runner.containers.scratch import Scratch
from gpupool.runner.environment import account_variables
from gpupool.runner.spec import ContainerSpec, TaskSpec

INFINIBAND = "/dev/infiniband"

# They describe the host's files. The image has its own.
_HOST_VARIABLES = {"HOME", "SHELL", "PATH", "PWD", "SLURM_CONF", "LC_ALL"}
_HOST_VARIABLES |= {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH"}
_NAMESPACES = {"user": "--user", "mnt": "--mount", "pid": "--pid", "ipc": "--ipc", "uts": "--uts"}
_READ_BY_THE_LOADER = ("LD_", "GCONV_", "LOCPATH", "GLIBC_")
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

    def enter(self, pid: int, command: list[str], terminal: str | None) -> tuple[list[str], dict[str, str]]:
        """The words and variables that run a command in the container whose own command has this pid."""
        program = shutil.which("nsenter", path=own_variables()["PATH"])
        if program is None:
            raise CannotStart(NOT_FOUND, f"entering a container of {self.name} needs nsenter, of util-linux")
        try:
            own = [kind for kind in _NAMESPACES if not _shares(pid, kind)]
            with open(f"/proc/{pid}/environ", "rb") as file:
                pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
        except OSError as error:
            raise CannotStart(CANNOT_RUN, f"cannot enter its container: {error.strerror}") from None
        options = f"--target={pid}", *map(_NAMESPACES.__getitem__, own), "--preserve-credentials"
        # The image's variables must not choose what nsenter itself loads, so `env` sets those inside.
        loading = [f"{name}={value}" for name, _, value in pairs if name.startswith(_READ_BY_THE_LOADER)]
        variables = {
            name: value for name, _, value in pairs if name and not name.startswith(_READ_BY_THE_LOADER)
        }
        words = [program, *options, "--root", "--wd", "--", *(["env", *loading] if loading else []), *command]
        return words, variables | ({"TERM": terminal} if terminal else {})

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
            **({upload.FOLDER_VARIABLE: upload.CONTAINER_FOLDER} if self._task.get("uploads_dir") else {}),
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


def _shares(pid: int, kind: str) -> bool:
    return os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}")


def own_variables() -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.geteuid())
        variables = account_variables(user.pw_name, user.pw_dir, "/bin/sh")
    except KeyError:
        variables = account_variables(str(os.geteuid()), "/", "/bin/sh")
    return variables | {"LANG": "C.UTF-8"}
