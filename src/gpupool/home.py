"""The folder that holds one pool's state."""

import fcntl
import os
import struct
from dataclasses import dataclass
from pathlib import Path

_FLOCK = struct.Struct("hhqqi4x")


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        if named := os.environ.get("GPUPOOL_HOME"):
            return cls(Path(named).expanduser().absolute())
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        return cls(Path(state).absolute() / "gpupool")

    @property
    def lock(self) -> Path:
        """Held by the control plane for as long as it lives."""
        return self.root / "lock"

    @property
    def settings(self) -> Path:
        return self.root / "settings.json"

    @property
    def control(self) -> Path:
        """Private to the control plane's user."""
        return self.root / "control"

    @property
    def database(self) -> Path:
        return self.control / "pool.db"

    @property
    def pool_id(self) -> Path:
        """Only where the record is in PostgreSQL, which holds the same id."""
        return self.control / "pool-id"

    @property
    def has_pool(self) -> bool:
        return self.database.exists() or self.pool_id.exists()

    @property
    def successor(self) -> Path:
        """There while a control plane that has the database waits for the last one to leave."""
        return self.root / "successor"

    @property
    def restoring(self) -> Path:
        """There while the folder has some of a backup's files, and not all."""
        return self.root / "restoring"

    @property
    def standby_log(self) -> Path:
        return self.root / "standby.log"

    @property
    def address(self) -> Path:
        return self.control / "address"

    @property
    def admin_token(self) -> Path:
        return self.control / "admin-token"

    @property
    def secrets_key(self) -> Path:
        return self.control / "secrets.key"

    @property
    def log(self) -> Path:
        return self.control / "control-plane.log"

    @property
    def gateway(self) -> Path:
        return self.control / "gateway"

    @property
    def link(self) -> Path:
        """The certificate and number of the port that further gateways call."""
        return self.control / "link"

    @property
    def further_gateways(self) -> Path:
        """A folder for each one that `gpupool gateway` runs from this home."""
        return self.root / "gateways"

    @property
    def clusters(self) -> Path:
        """A folder for each cluster that `gpupool cluster create` has built from here."""
        return self.root / "clusters"

    @property
    def slurm(self) -> Path:
        """What the Slurm engine has asked for, and what agents have brought."""
        return self.control / "slurm"

    @property
    def readings(self) -> Path:
        """The GPU monitor's, with the readings that wait for the control plane."""
        return self.control / "readings"

    @property
    def plans(self) -> Path:
        """A folder for each plan that was asked for in the console, with its files and its report."""
        return self.control / "plans"

    @property
    def uploads(self) -> Path:
        return self.control / "uploads"

    @property
    def health(self) -> Path:
        """How far the kernel log of each node of a local pool has been reported."""
        return self.control / "health"

    @property
    def machines(self) -> Path:
        """A folder for each virtual node, with its kernel log and boot id."""
        return self.root / "machines"

    @property
    def launcher(self) -> Path:
        """The launcher's socket and the spool."""
        return self.root / "launcher"

    @property
    def work(self) -> Path:
        """A folder for each workload, owned by its Unix user, with its logs and checkpoints."""
        return self.root / "work"

    def read_pool_id(self) -> str | None:
        return self.pool_id.read_text(errors="replace").strip() if self.pool_id.exists() else None

    def control_plane_pid(self) -> int | None:
        """Asks who holds the lock. Not for the control plane itself: closing the file would release it."""
        try:
            with self.lock.open("rb") as file:
                answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind, _, _, _, pid = _FLOCK.unpack(answer)
        return None if kind == fcntl.F_UNLCK else int(pid)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one step, readable only by its owner."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    descriptor = os.open(draft, flags, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def sync_folder(path: Path) -> None:
    """So that the names in it outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
