"""Whether a folder on the submitter's machine is the one that the pool has under the same path."""

from collections.abc import Sequence
from pathlib import Path


def is_same_folder(path: str, inodes: Sequence[int]) -> bool:
    """`inodes` are the folder's and then its parents'. Where the pool may not look, the parent tells."""
    folder = Path(path)
    for place, inode in zip((folder, *folder.parents), inodes, strict=False):
        try:
            return place.stat().st_ino == inode
        except PermissionError:
            continue
        except OSError:
            return False
    return False
