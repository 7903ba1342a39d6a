"""The launcher's folders, held open so that renaming a folder above them cannot redirect it."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from gpupool.domain.errors import Unavailable
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.accounts import Account
from gpupool.home import Home

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True, slots=True)
class Folders:
    launcher_fd: int
    spool_fd: int
    work_fd: int
    work_path: Path

    def close(self) -> None:
        for fd in (self.launcher_fd, self.spool_fd, self.work_fd):
            os.close(fd)

    def workload_folder(self, workload_id: str, account: Account) -> str:
        """Its name. If the workload has passed to another Unix user, each user has a folder."""
        name = names.checked_id(workload_id)
        try:
            owner = os.lstat(name, dir_fd=self.work_fd).st_uid
        except FileNotFoundError:
            return name
        return name if owner == account.uid else f"{name}@{account.uid}"

    def create_workload_folder(self, workload_id: str, account: Account) -> Path:
        name = self.workload_folder(workload_id, account)
        if not os.access(name, os.F_OK, dir_fd=self.work_fd, follow_symlinks=False):
            # Under another name first, so that a crash leaves no folder with the wrong owner.
            draft = f".{name}.{os.urandom(4).hex()}"
            os.mkdir(draft, 0o700, dir_fd=self.work_fd)
            if account.uid != os.geteuid():
                os.chown(draft, account.uid, account.gid, dir_fd=self.work_fd, follow_symlinks=False)
            os.rename(draft, name, src_dir_fd=self.work_fd, dst_dir_fd=self.work_fd)
        return self.work_path / name


def open_folders(home: Home, service: Account | None) -> Folders:
    """Creates what is missing. In a shared pool the service user may read the spool, and not write it."""
    home.root.mkdir(mode=0o755 if service else 0o700, parents=True, exist_ok=True)
    root_fd = os.open(home.root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_own(root_fd, home.root)
        if service and os.fstat(root_fd).st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise Unavailable(f"Others may write to {home.root}. Run `chmod 755 {home.root}`.")
        # Setgid, so that new files are readable by the service user's group.
        mode, gid = (0o2750, service.gid) if service else (0o700, -1)
        launcher_fd = _open_own(root_fd, home.launcher, mode, gid)
        spool_fd = _open_own(launcher_fd, home.launcher / names.SPOOL_FOLDER, mode, gid)
        work_fd = _open_own(root_fd, home.work, 0o711 if service else 0o700, -1)
    finally:
        os.close(root_fd)
    return Folders(launcher_fd, spool_fd, work_fd, home.work)


def _open_own(parent_fd: int, path: Path, mode: int, gid: int) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path.name, 0o700, dir_fd=parent_fd)
    fd = os.open(path.name, FOLDER_FLAGS, dir_fd=parent_fd)
    _require_own(fd, path)
    os.fchown(fd, -1, gid)
    os.fchmod(fd, mode)
    return fd


def _require_own(fd: int, path: Path) -> None:
    if (owner := os.fstat(fd).st_uid) != os.geteuid():
        raise Unavailable(
            f"{path} belongs to uid {owner}, not to uid {os.geteuid()}. "
            "Start the pool as its owner, or set GPUPOOL_HOME to another folder."
        )
