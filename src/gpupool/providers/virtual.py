"""Virtual nodes, whose machine is a folder with a kernel log and a boot id."""

import uuid
from pathlib import Path

from gpupool.domain.errors import Unavailable
from gpupool.providers.protocol import Remedy, Request


class VirtualProvider:
    def __init__(self, machines: Path) -> None:
        self._machines = machines

    def offers(self, remedy: Remedy, node: str) -> bool:
        return True

    def apply(self, request: Request) -> str:
        if request.remedy == "reset":
            return "the machine is virtual, so it has no GPUs to reset"
        try:
            _boot(self._machines / request.node)
        except OSError as error:
            raise Unavailable(f"cannot write {error.filename}: {error.strerror}") from None
        return f"{'rebooted' if request.remedy == 'reboot' else 'replaced'} the machine, which is virtual"


def _boot(machine: Path) -> None:
    """The log is emptied first, or its old lines would count as the new boot's."""
    log, boot_id = machine / "dev/kmsg", machine / "proc/sys/kernel/random/boot_id"
    for file in (log, boot_id):
        file.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    new_id = uuid.uuid4()
    draft = boot_id.with_name(f".{new_id}")
    draft.write_text(f"{new_id}\n")
    draft.replace(boot_id)
