"""What has been done to this machine, noted before it is done, so that it can all be undone."""

import msgspec

from gpupool.cluster.machine.installer import write
from gpupool.cluster.messages import Service
from gpupool.cluster.places import APPLIED


class Applied(msgspec.Struct):
    users: list[str] = []
    files: list[str] = []
    folders: list[str] = []
    mount_unit: str = ""
    services: dict[str, Service] = {}
    """Each with the stamp of its last start that worked."""
    must_reload: bool = False
    reboot: str | None = None

    @classmethod
    def load(cls) -> "Applied":
        return msgspec.json.decode(APPLIED.read_bytes(), type=cls) if APPLIED.exists() else cls()

    def save(self) -> None:
        write(APPLIED, msgspec.json.encode(self).decode(), 0o600)
