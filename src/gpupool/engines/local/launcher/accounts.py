"""Which Unix users work may run as, and becoming one of them."""

import os
import pwd
import re
from dataclasses import dataclass
from pathlib import Path

from gpupool.domain.errors import InvalidInput

_USUAL_UID_MIN = 1000
_NOBODY_UIDS = (65534, 65535, 2**32 - 2, 2**32 - 1)


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    uid: int
    gid: int
    home: str
    shell: str

    def become(self) -> None:
        """For good. Call it in a forked child, before anything of the user's is opened."""
        if self.uid != os.geteuid():
            os.initgroups(self.name, self.gid)
            os.setresgid(self.gid, self.gid, self.gid)
            os.setresuid(self.uid, self.uid, self.uid)


def _from_entry(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir, entry.pw_shell or "/bin/sh")


def own_account() -> Account:
    try:
        return _from_entry(pwd.getpwuid(os.geteuid()))
    except KeyError:
        # Containers are often run under a uid that has no name.
        return Account(str(os.geteuid()), os.geteuid(), os.getegid(), "/", "/bin/sh")


def named_account(name: str) -> Account:
    try:
        return _from_entry(pwd.getpwnam(name))
    except (KeyError, ValueError):
        raise InvalidInput(f"There is no Unix user {name!r} on this machine.") from None


def account_for_work(name: str, service: Account | None) -> Account:
    """The launcher judges this itself, so that not even a broken control plane can run work as root."""
    if service is None:
        owner = own_account()
        if name != owner.name:
            raise InvalidInput(f"This pool runs work only as its owner, {owner.name}, not as {name!r}.")
        return owner
    account = named_account(name)
    if account.uid == 0:
        raise InvalidInput("A shared pool never runs work as root. Name an ordinary Unix user.")
    if account.uid == service.uid:
        raise InvalidInput(f"{name} is the pool's own service user. Name an ordinary Unix user.")
    if account.uid < _uid_min() or account.uid in _NOBODY_UIDS or account.name == "nobody":
        raise InvalidInput(f"{name} is a system user (uid {account.uid}). Name an ordinary Unix user.")
    return account


def _uid_min() -> int:
    try:
        settings = Path("/etc/login.defs").read_text(errors="replace")
    except OSError:
        return _USUAL_UID_MIN
    match = re.search(r"^\s*UID_MIN\s+([0-9]+)", settings, re.MULTILINE)
    return int(match[1]) if match else _USUAL_UID_MIN
