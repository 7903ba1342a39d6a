"""The folder that holds a node's dev, proc, sys, run and etc."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from gpupool.domain.errors import InvalidInput

KERNEL_LOG = "dev/kmsg"
BOOT_ID = "proc/sys/kernel/random/boot_id"
ROOT_VARIABLE = "GPUPOOL_NODE_ROOT"

_LONGEST_ID_BYTES = 64


class Boot(NamedTuple):
    id: str
    written_s: float | None
    """Of an id in a plain file, whose change stands for a reboot."""

    @property
    def uptime_s(self) -> float:
        if self.written_s is None:
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        return max(time.time() - self.written_s, 0)


def checked_root(given: Path | None = None) -> Path:
    root = (given or Path(os.environ.get(ROOT_VARIABLE) or "/")).absolute()
    if not os.path.isfile(root / BOOT_ID):
        raise InvalidInput(
            f"there is no {root / BOOT_ID}. {'--root' if given else ROOT_VARIABLE} must name "
            "the folder where the node's / is mounted"
        )
    return root


def read_boot(root: Path) -> Boot | None:
    """None without an id: a made-up machine is then switched off."""
    try:
        with open(os.open(f"{root}/{BOOT_ID}", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            boot_id, facts = (file.read(_LONGEST_ID_BYTES) or b"").strip(), os.fstat(file.fileno())
    except OSError:
        return None
    # The kernel's own file has no size.
    written_s = facts.st_mtime if facts.st_size else None
    return Boot(boot_id.decode(errors="replace"), written_s) if boot_id else None
