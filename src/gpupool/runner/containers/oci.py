"""What Podman and Docker share: nearly all of their options."""

import os
import re
from abc import abstractmethod

from gpupool.domain.container import Mount
from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.containers.runtime import INFINIBAND, Call, Preparation, Runtime

# Both read a file of variables by lines, of at most 64 KiB.
_LONGEST_LINE_BYTES = 60_000
_READ_BY_THE_CLIENT = re.compile(
    r"(_|LD_|GO(DEBUG|GC|MAX|MEM|ROOT|TRACE)|GLIBC_|XDG_|DBUS_|SSL_|STORAGE_|REGISTR|LISTEN_|NOTIFY_).*"
    r"|(CONTAINER|PODMAN|BUILDAH|CRUN|DOCKER|OTEL).*|.*_PROXY|PATH|HOME|USER|LOGNAME|SHELL|LANG|TMPDIR",
    re.IGNORECASE,
)


class OciRuntime(Runtime):
    def prepare(self) -> Preparation:
        if self._image.startswith("/"):
            raise CannotStart(CANNOT_RUN, f"{self.name} takes an image's name, not the file {self._image}")
        if not (yield Call([*self._global_options(), "image", "inspect", "--", self._image_name()])):
            pull = [*self._global_options(), "pull", "--", self._image_name()]
            yield Call(pull, f"find or pull the image {self._image}")

    def run(self, mounts: list[Mount]) -> Call:
        lines, by_name = _split(self._variables() | self._gpu_variables())
        command, workdir = self._task["command"], self._container["workdir"]
        # As much as Linux gives the host's. Only what is written takes memory.
        shared_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        arguments = [
            *self._global_options(),
            *("run", f"--name={self._scratch.name}", "--pull=never", "--init", "--sig-proxy=false"),
            *("--network=host", f"--shm-size={shared_bytes}", "--no-healthcheck"),
            # Otherwise SELinux would have the admin's folders relabelled, and keep the GPUs out.
            "--security-opt=label=disable",
            *self._own_options(),
            *([f"--device={INFINIBAND}"] if self._needs_infiniband() else []),
            *(f"--volume={mount}" for mount in mounts),
            *([f"--workdir={workdir}"] if workdir else []),
            "--env-file=/proc/self/fd/0",
            *(f"--env={name}" for name in by_name),
            *(["--entrypoint="] if command else []),
            *("--", self._image_name(), *command),
        ]
        return Call(arguments, secret_file=lines, env=by_name)

    def enter(self, pid: int, command: list[str], terminal: str | None) -> tuple[list[str], dict[str, str]]:
        options = (
            "--interactive",
            *(("--tty", "--detach-keys=", f"--env=TERM={terminal}") if terminal else ()),
        )
        words = [self.program, *self._global_options(), "exec", *options, self._scratch.name, *command]
        return words, self.client_variables()

    def _global_options(self) -> list[str]:
        return []

    @abstractmethod
    def _own_options(self) -> list[str]: ...

    def _gpu_variables(self) -> dict[str, str]:
        # CUDA's images ask NVIDIA's hook for every GPU, unless this says otherwise.
        variables = {"NVIDIA_VISIBLE_DEVICES": "void"}
        if uuids := self._container["gpu_uuids"]:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(uuids))))
        return variables


def _split(variables: dict[str, str]) -> tuple[bytes, dict[str, str]]:
    """The lines of a file, and what no line can hold and the client must take from its own environment."""
    lines, by_name = [], {}
    for name, value in variables.items():
        line = os.fsencode(f"{name}={value}")
        if len(line) <= _LONGEST_LINE_BYTES and b"\n" not in line and b"\r" not in line:
            lines.append(line + b"\n")
        elif _READ_BY_THE_CLIENT.fullmatch(name):
            problem = f"in a container, {name} must be one line of at most {_LONGEST_LINE_BYTES:,} bytes"
            raise CannotStart(CANNOT_RUN, problem)
        else:
            by_name[name] = value
    return b"".join(lines), by_name
