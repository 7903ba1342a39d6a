"""Podman. With no daemon and no cgroup of its own, its container stays among the runner's descendants."""

import os
import re

from gpupool.runner.containers.oci import OciRuntime


class Podman(OciRuntime):
    name = "podman"
    complaint = re.compile(r"^(?:Error: |ERROR \(catatonit:\d+\): )(.*)", re.MULTILINE)

    def client_variables(self) -> dict[str, str]:
        # With a session's bus in reach, rootless Podman has systemd move it out of the task's cgroup.
        return super().client_variables() | {"DBUS_SESSION_BUS_ADDRESS": "unix:path=/dev/null"}

    def removal(self) -> list[str]:
        options = "--force", "--time=0", "--ignore", "--volumes"
        return [self.program, *self._global_options(), "rm", *options, self._scratch.name]

    def _global_options(self) -> list[str]:
        return ["--cgroup-manager=cgroupfs", "--log-level=error"]

    def _own_options(self) -> list[str]:
        uuids = self._container["gpu_uuids"]
        # On Slurm the step's cgroup and CUDA_VISIBLE_DEVICES choose among them, as for a plain command.
        gpus = uuids if uuids is not None else ["all"] if self._has_gpus() else []
        return [
            "--cgroups=disabled",
            "--log-driver=passthrough",
            # Root inside is the run's user outside. Any other could not write to that user's folders.
            "--user=0:0",
            *(["--group-add=keep-groups"] if os.geteuid() else []),
            *(f"--device=nvidia.com/gpu={gpu}" for gpu in gpus),
        ]
