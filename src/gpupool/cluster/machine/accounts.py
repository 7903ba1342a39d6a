"""Unix users, the same on every machine, and their folders."""

import grp
import os
import pwd
import tempfile
from contextlib import suppress
from pathlib import Path

from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.system import run
from gpupool.cluster.messages import Folder, User
from gpupool.cluster.places import USERS_GROUP
from gpupool.domain.errors import PoolError


def ensure_user(user: User, applied: Applied) -> None:
    """One that the site already has is left as it is."""
    with suppress(KeyError):
        uid = pwd.getpwnam(user.name).pw_uid
        if user.uid not in (None, uid):
            raise PoolError(f"user {user.name} has uid {uid} here, and {user.uid} in the cluster. Change one")
        return
    if user.uid is not None:
        with suppress(KeyError):
            other = pwd.getpwuid(user.uid).pw_name
            raise PoolError(f"uid {user.uid} is {other}'s here. Give {user.name} another `uid`")
    applied.users = sorted({*applied.users, user.name})
    applied.save()
    options = ["--no-create-home", "--no-log-init", "--home-dir", user.home]
    if user.uid is None:
        options += ["--system", "--user-group", "--shell", "/usr/sbin/nologin"]
    else:
        run("groupadd", "--force", "--system", USERS_GROUP)
        _ensure_own_group(user.name, user.uid)
        options += ["--groups", USERS_GROUP]
        # Unlike the default, `*` is no password without being a lock, which sshd may hold against a key.
        options += ["--uid", str(user.uid), "--gid", user.name, "--shell", "/bin/bash", "--password", "*"]
    run("useradd", *options, user.name)


def _ensure_own_group(name: str, gid: int) -> None:
    with suppress(KeyError):
        if (other := grp.getgrgid(gid).gr_name) == name:
            return
        raise PoolError(f"gid {gid} is the group {other} here. Give {name} another `uid`")
    run("groupadd", "--gid", gid, name)


def ensure_folder(folder: Folder, applied: Applied) -> None:
    """One that is there may hold anyone's files, so its owner and mode stay."""
    path = Path(folder.path)
    if not folder.is_kept and folder.path not in applied.folders:
        applied.folders.append(folder.path)
        applied.save()
    if os.path.lexists(path):
        return
    owner = pwd.getpwnam(folder.owner)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Others may be able to write beside it, so no link is followed.
        draft = tempfile.mkdtemp(prefix=".gpupool-", dir=path.parent)
        opened = os.open(draft, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.fchown(opened, owner.pw_uid, owner.pw_gid)
            os.fchmod(opened, folder.mode)
            os.rename(draft, path)
        finally:
            os.close(opened)
            with suppress(OSError):
                os.rmdir(draft)
    except PermissionError:
        raise PoolError(
            f"root cannot make {path} for {folder.owner}. Export it to the head with no_root_squash, "
            "or make that folder yourself"
        ) from None
