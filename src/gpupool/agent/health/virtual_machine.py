"""What a virtual node has of a machine: a kernel log and a boot id, in plain files."""

import os
import uuid
from pathlib import Path

from gpupool.agent.health.node_root import BOOT_ID, KERNEL_LOG, read_boot

_KERNEL_ERROR = 3


def create(root: Path) -> None:
    """It leaves what is there."""
    for name, content in ((KERNEL_LOG, ""), (BOOT_ID, f"{uuid.uuid4()}\n")):
        if not os.path.exists(path := f"{root}/{name}"):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "a") as file:
                file.write(content)


def write_to_log(root: Path, message: str, priority: int = _KERNEL_ERROR) -> None:
    """As the kernel would. A process's lines have a priority of 8 or more."""
    running = read_boot(root)
    text = message.replace("\n", "\\x0a")
    with (root / KERNEL_LOG).open("a") as log:
        log.write(f"{priority},{log.tell() + 1},{round(1e6 * running.uptime_s) if running else 0},-;{text}\n")


def switch_off(root: Path) -> None:
    """It sends no report until it boots."""
    (root / BOOT_ID).write_text("")


def boot(root: Path) -> str:
    """Returns the new boot id."""
    switch_off(root)
    (root / KERNEL_LOG).write_text("")
    (root / BOOT_ID).write_text(f"{(boot_id := str(uuid.uuid4()))}\n")
    return boot_id
