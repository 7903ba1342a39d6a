"""Enroot, which is what Pyxis runs, with the site's own settings and hooks.

It is called in the step that the task has already. `srun --container-image` would make a second step:
Slurm would choose its GPUs anew, and its processes would not be the runner's to signal.
"""

import os
import re
import shlex

from gpupool.domain.container import Mount
from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.containers.runtime import Call, Preparation, Runtime

_SCRIPT = "/proc/self/fd/0"
# `environ` is called before the image's own /etc/fstab is read, by which it could mount any folder.
# An imported image's /etc/rc enters its working folder, reads /etc/rc.local, and then runs its entrypoint.
# Both files are removed first, since they may be links to the host's.
_CONFIGURATION = f"""environ() {{
    local etc="${{ENROOT_ROOTFS:?}}/etc"
    [ ! -L "$etc" ] || exit {CANNOT_RUN}
    mkdir -p "$etc"
    rm -f "$etc/fstab" "$etc/rc.local"
    : > "$etc/fstab"
    echo '. {_SCRIPT}' > "$etc/rc.local"
}}
"""


class Enroot(Runtime):
    name = "enroot"
    complaint = re.compile(r"\[ERROR\](.*)")
    has_init = False

    def client_variables(self) -> dict[str, str]:
        return super().client_variables() | {"ENROOT_MOUNT_HOME": "n", "ENROOT_REMAP_ROOT": "n"}

    def prepare(self) -> Preparation:
        if (file := self._image_file()) is None:
            file = os.path.join(self._scratch.path, "image.sqsh")
            yield Call(["import", "--output", file, self._uri()], f"import the image {self._image}")
        yield Call(["create", "--name", self._scratch.name, file], f"unpack the image {self._image}")
        if file != self._image:
            os.unlink(file)

    def run(self, mounts: list[Mount]) -> Call:
        configuration = os.path.join(self._scratch.path, "enroot.conf")
        with open(configuration, "w") as file:
            file.write(_CONFIGURATION)
        # The step's cgroup and CUDA_VISIBLE_DEVICES choose among them, as for a plain command.
        gpus = "all" if self._has_gpus() else "void"
        arguments = [
            *("start", "--rw", "--conf", configuration, "--env", f"NVIDIA_VISIBLE_DEVICES={gpus}"),
            *("--env", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"),
            *(word for mount in mounts for word in ("--mount", _fstab_entry(mount))),
            self._scratch.name,
            *(["/bin/sh", _SCRIPT] if self._task["command"] else []),  # for an image that has no /etc/rc
        ]
        return Call(arguments, secret_file=os.fsencode(self._script()))

    def removal(self) -> list[str]:
        return [self.program, "remove", "--force", self._scratch.name]

    def _script(self) -> str:
        lines = [f"export {name}={shlex.quote(value)}" for name, value in self._variables().items()]
        if workdir := self._container["workdir"]:
            lines.append(f"cd {shlex.quote(workdir)} || exit {CANNOT_RUN}")
        if command := self._task["command"]:
            lines.append(f"exec {shlex.join(command)}")
        return "\n".join([*lines, ""])

    def _uri(self) -> str:
        first, slash, rest = (name := self._image_name()).partition("/")
        is_registry = slash and ("." in first or ":" in first or first == "localhost")
        return f"docker://{first}#{rest}" if is_registry else f"docker://{name}"


def _fstab_entry(mount: Mount) -> str:
    if re.search(r"[\s#]", mount.source + mount.target):
        raise CannotStart(CANNOT_RUN, f"cannot mount {mount}: enroot takes no space or # in a path")
    return f"{mount.source}:{mount.target}:none:x-create=auto,rbind,{'ro' if mount.is_read_only else 'rw'}"
