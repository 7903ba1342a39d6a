"""Apptainer, kept from the host's home, /tmp and environment, which it would otherwise share."""

import os
import re

from gpupool.domain.container import Mount
from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.containers.runtime import INFINIBAND, Call, Preparation, Runtime


class Apptainer(Runtime):
    name = "apptainer"
    complaint = re.compile(r"^(?:\x1b\[\d+m)?(?:FATAL|ERROR) *: +(.*)", re.MULTILINE)

    def prepare(self) -> Preparation:
        """It fetches an image as it starts it."""
        yield from ()

    def run(self, mounts: list[Mount]) -> Call:
        command, workdir, variables = self._task["command"], self._container["workdir"], self._variables()
        # It takes HOME only as --home, which would also mount that folder of the host.
        if variables.pop("HOME", None) is not None:
            raise CannotStart(CANNOT_RUN, "apptainer does not let `env` set HOME. Export it in the command")
        arguments = [
            *("--quiet", "exec" if command else "run", "--containall", "--no-eval", "--writable-tmpfs"),
            # Puts /tmp and the home on disk. They would otherwise share 64 MiB.
            f"--workdir={self._scratch.path}",
            # Root's run needs no more than a user's, and may lack what Apptainer would ask for.
            *([] if os.geteuid() else ["--userns"]),
            *(["--nv"] if self._has_gpus() else []),
            *([f"--bind={INFINIBAND}"] if self._needs_infiniband() else []),
            *(f"--bind={mount}" for mount in mounts),
            *([f"--pwd={workdir}"] if workdir else []),
            self._image_file() or f"docker://{self._image_name()}",
            *command,
        ]
        return Call(arguments, env={f"APPTAINERENV_{name}": value for name, value in variables.items()})

    def removal(self) -> list[str]:
        return []
