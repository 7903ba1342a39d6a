"""What the operator's computer keeps of a cluster: how to reach its head, and how far its launch has come."""

import fcntl
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from gpupool.cluster.wishes import Access
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, Unavailable, did_you_mean
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.fields import Section
from gpupool.home import Home, write_private


class Saved(msgspec.Struct):
    spec: dict[str, Any]
    launch_key: str = ""
    user_data: str = ""
    head_id: str = ""
    head_address: str = ""
    host_keys: list[str] = []
    has_own_host_key: bool = False
    """The one in its user data has been replaced."""
    is_emptied: bool = False
    """A deletion has got all that it needs from the head."""
    hosts: list[str] = []
    """Those that it has yet to clean."""


class Record:
    def __init__(self, home: Home, spec: ClusterSpec) -> None:
        self.spec = spec
        self.folder = home.clusters / spec.name
        self.key = self.folder / "id_ed25519"
        self.environment = self.folder / "env"
        self.saved = _read(self.folder) or Saved({})
        earlier = ClusterSpec.model_validate(self.saved.spec) if self.saved.spec else spec
        if (earlier.provider, earlier.head and earlier.head.address) != (
            spec.provider,
            spec.head and spec.head.address,
        ):
            where = f"with the head {earlier.head.address}" if earlier.head else f"in {earlier.provider}"
            raise Conflict(
                f"there is a cluster {spec.name} {where}. Delete it, or choose another name", ("name",)
            )
        self.saved.spec = document_of(spec)

    @classmethod
    def named(cls, home: Home, name: str | None) -> "Record":
        known = sorted(path.parent.name for path in home.clusters.glob("*/cluster.json"))
        if name is None and len(known) > 1:
            raise InvalidInput(f"name one of the clusters: {', '.join(known)}")
        if (name := name or next(iter(known), "")) not in known or (
            saved := _read(home.clusters / name)
        ) is None:
            which = f"cluster '{name[:80]}'" if name else "cluster"
            raise NotFound(
                f"no {which} was made from {home.root}.{did_you_mean(name, known)} Give its spec with -f"
            )
        return cls(home, ClusterSpec.model_validate(saved.spec))

    @contextmanager
    def held(self) -> Iterator[None]:
        """For one command that changes the cluster."""
        for folder in (self.folder.parents[1], self.folder.parent, self.folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another command is changing {self.spec.name}. Let it end first") from None
            if (_read(self.folder) or self.saved).launch_key != self.saved.launch_key:
                raise Conflict(f"another command has changed {self.spec.name} meanwhile. Run this again")
            yield

    def save(self) -> None:
        write_private(self.folder / "cluster.json", msgspec.json.encode(self.saved))

    def keep_access(self, url: str, access: Access) -> None:
        variables = {"GPUPOOL_URL": url, "GPUPOOL_TOKEN": access.token}
        if access.authority:
            write_private(authority := self.folder / "ca.pem", access.authority.encode())
            variables["GPUPOOL_CA_FILE"] = str(authority)
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        write_private(self.environment, "".join(lines).encode())

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def document_of(spec: Section) -> dict[str, Any]:
    """Only what was written, which a keeper of an earlier version is likeliest to know."""
    return spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def _read(folder: Path) -> Saved | None:
    try:
        return msgspec.json.decode((folder / "cluster.json").read_bytes(), type=Saved)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise Unavailable(f"{folder / 'cluster.json'} is damaged ({error}). Restore it") from None
