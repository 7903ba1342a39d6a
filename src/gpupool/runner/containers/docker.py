"""Docker, through this machine's daemon. The container runs as the run's user, who can so signal it."""

import os
import re

from gpupool.runner.containers.oci import OciRuntime


class Docker(OciRuntime):
    name = "docker"
    complaint = re.compile(r"^(?:docker: |\[FATAL tini \(\d+\)\] )(.*)", re.MULTILINE)
    has_daemon = True

    def client_variables(self) -> dict[str, str]:
        # The user's current context may name another machine.
        return super().client_variables() | {"DOCKER_HOST": "unix:///var/run/docker.sock"}

    def removal(self) -> list[str]:
        return [self.program, "rm", "--force", "--volumes", self._scratch.name]

    def _own_options(self) -> list[str]:
        return [
            "--log-driver=none",
            f"--user={os.geteuid()}:{os.getegid()}",
            *(f"--group-add={group}" for group in os.getgroups()),
            # The value is a line of CSV, in which the list must be one field.
            *([f'--gpus="device={self._gpus()}"'] if self._gpus() else []),
            *(["--ulimit=memlock=-1"] if self._needs_infiniband() else []),
        ]

    def _variables(self) -> dict[str, str]:
        # The image does not know this user, and would give it / for a home.
        return ({"HOME": "/tmp"} if os.geteuid() else {}) | super()._variables()

    def _gpu_variables(self) -> dict[str, str]:
        return super()._gpu_variables() | {"NVIDIA_VISIBLE_DEVICES": self._gpus() or "void"}

    def _gpus(self) -> str:
        return ",".join(self._container["gpu_uuids"] or ())
