"""Whether a folder on the submitter's machine is the very one that the pool has under the same path."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

Mark = tuple[int, str | None]
"""Its inode, and which disk of which machine that is on. None for a file system that machines may share."""

_ON_ONE_MACHINE = re.compile(
    "ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|ramfs|overlay|fuse.fuse-overlayfs|vfat"
)


def marks_of(folder: Path) -> list[Mark]:
    """Its own, and then its parents'."""
    shared = _shared_devices()
    return [_mark(place, shared) for place in (folder, *folder.parents)]


def is_same_folder(folder: Path, marks: Sequence[Mark]) -> bool:
    """Where the pool may not look, the parent tells. Either machine may serve files to the other."""
    shared = _shared_devices()
    for place, (inode, disk) in zip((folder, *folder.parents), marks, strict=False):
        try:
            own_inode, own_disk = _mark(place, shared)
        except PermissionError:
            continue
        except OSError:
            return False
        return own_inode == inode and (own_disk == disk or None in (own_disk, disk))
    return False


def _mark(place: Path, shared: set[str]) -> Mark:
    facts, machine = place.stat(), os.uname().nodename
    if (device := f"{os.major(facts.st_dev)}:{os.minor(facts.st_dev)}") in shared:
        return facts.st_ino, None
    with contextlib.suppress(OSError):
        machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    return facts.st_ino, hashlib.sha256(f"{machine} {device}".encode()).hexdigest()[:16]


def _shared_devices() -> set[str]:
    try:
        lines = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return set()
    return {
        line.split()[2] for line in lines if not _ON_ONE_MACHINE.fullmatch(line.split(" - ")[1].split()[0])
    }
