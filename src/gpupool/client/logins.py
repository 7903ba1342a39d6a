"""The pools that `gpupool login` has saved, in a file that only its owner can read."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gpupool.domain.errors import InvalidInput, NotFound, did_you_mean
from gpupool.home import write_private

LOCAL = "local"
"""In place of a login's name: the pool in GPUPOOL_HOME."""


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(repr=False)
    authority: str | None = None
    """A certificate authority to trust besides the system's, in PEM."""


@dataclass
class Logins:
    current: str = LOCAL
    pools: dict[str, Login] = field(default_factory=dict)

    def named(self, name: str) -> Login | None:
        """None for the local pool."""
        if name != LOCAL and name not in self.pools:
            hint = did_you_mean(name, [LOCAL, *self.pools])
            raise NotFound(f"you have no login called '{name[:80]}'.{hint} `gpupool login URL` adds one")
        return self.pools.get(name)


def chosen_login(name: str | None = None) -> Login | None:
    """The one named here or in GPUPOOL_POOL. Or else the current one, unless a variable names a pool."""
    if name := name or os.environ.get("GPUPOOL_POOL"):
        return None if name == LOCAL else load().named(name)
    if any(map(os.environ.get, ("GPUPOOL_URL", "GPUPOOL_HOME", "GPUPOOL_TOKEN"))):
        return None
    logins = load()
    return logins.named(logins.current)


def load() -> Logins:
    try:
        return msgspec.json.decode(_path().read_bytes(), type=Logins)
    except (FileNotFoundError, NotADirectoryError):
        return Logins()
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{_path()} is damaged ({error}). Delete it, and log in again") from None


def save(logins: Logins) -> None:
    _path().parent.mkdir(0o700, parents=True, exist_ok=True)
    write_private(_path(), msgspec.json.format(msgspec.json.encode(logins)) + b"\n")


def _path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "gpupool" / "logins.json"
