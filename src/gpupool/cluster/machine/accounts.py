"""Unix users, the same on every machine, and their folders."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.system import run
from gpupool.cluster.messages import Folder, User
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
        run("groupadd", "--force", "--gid", user.uid, user.name)
        # Unlike the default, `*` is no password without being a lock, which sshd may hold against a key.
        options += ["--uid", str(user.uid), "--gid", user.name, "--shell", "/bin/bash", "--password", "*"]
    run("useradd", *options, user.name)


def ensure_folder(folder: Folder, applied: Applied) -> None:
    """One that is there may hold anyone's files, so its owner and mode stay."""
    path = Path(folder.path)
    if not folder.is_kept and folder.path not in applied.folders:
        applied.folders.append(folder.path)
        applied.save()
    if os.path.lexists(path):
        return
    owner, draft = pwd.getpwnam(folder.owner), path.with_name(f".{path.name}.gpupool")
    try:
        draft.mkdir(parents=True, exist_ok=True)
        os.chown(draft, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
        draft.chmod(folder.mode)
        draft.rename(path)
    except PermissionError:
        raise PoolError(
            f"root cannot make {path} for {folder.owner}. Export it to the head with no_root_squash, "
            "or make that folder yourself"
        ) from None
