"""What a machine and the keeper tell each other. They may differ in version, so fields are only added."""

from typing import Literal

from msgspec import Struct


class Release(Struct, frozen=True):
    version: str
    code: str
    libraries: str
    """Each names a part: a folder under /opt/gpupool/parts, called after what is in it."""

    def __str__(self) -> str:
        return f"{self.version} ({self.code.removeprefix('code-')[:8]})"

    def parts(self, is_controller: bool) -> tuple[str, str]:
        return self.code, self.libraries if is_controller else f"{self.libraries}-node"


class Hardware(Struct, frozen=True):
    hostname: str
    sockets: int = 0
    cores: int = 0
    """Of each socket."""
    threads: int = 0
    memory_mib: int = 0
    gpu_type: str = ""
    gpu_minors: tuple[int, ...] = ()
    guest_host: str = ""


class File(Struct, frozen=True):
    path: str
    content: str
    mode: int = 0o644
    owner: str = "root"


class Folder(Struct, frozen=True):
    path: str
    owner: str = "root"
    mode: int = 0o755
    is_kept: bool = False
    """It stays when the machine leaves, like a user's home."""


class User(Struct, frozen=True):
    name: str
    uid: int | None
    """None for a system user."""
    home: str


class Service(Struct, frozen=True):
    unit: str
    stamp: str = ""
    """It is restarted when this changes."""
    verb: Literal["restart", "reload-or-restart", "try-reload-or-restart"] = "restart"
    """With the last, it is neither enabled nor started."""
    ready: str = ""
    """A port that it then opens, or a URL that answers."""
    is_shared: bool = False
    """The site may use it too, so it is never stopped."""


class Manifest(Struct, frozen=True, kw_only=True):
    id: str
    parts: tuple[str, ...] = ()
    active: tuple[str, ...] = ()
    prunes: bool = False
    """Other parts are removed. The head has those that are being uploaded, too."""
    packages: tuple[str, ...] = ()
    users: tuple[User, ...] = ()
    files: tuple[File, ...] = ()
    hosts: str = ""
    mount: str = ""
    mount_unit: str = ""
    folders: tuple[Folder, ...] = ()
    services: tuple[Service, ...] = ()
    is_whole: bool = True
    """Otherwise the machine is still joining, and keeps what it has from an earlier time."""
    must_survey: bool = False
    has_gpus: bool = False
    reboot: str = ""
    """It reboots once for each new value."""
    leaves: bool = False


class Report(Struct, frozen=True, kw_only=True):
    applied: str = ""
    tried: str = ""
    """The manifest that `doing` and `error` are about."""
    doing: str = ""
    error: str = ""
    hardware: Hardware | None = None
    boot_id: str = ""
    has_left: bool = False
