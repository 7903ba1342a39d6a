"""Putting a report on disk in one step."""

import os
import secrets
import shutil
from pathlib import Path

from gpupool.domain.errors import InvalidInput, PoolError


def save(path: Path, content: bytes) -> None:
    """Whatever fails, `path` is either as it was or whole. A link is followed, and permissions are kept."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gpupool-{secrets.token_hex(6)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise InvalidInput(f"cannot write {path}: it is not a regular file. Choose another name")
        file = draft.open("xb")
    except OSError as error:
        raise InvalidInput(
            f"cannot write {path}: {error.strerror}. Choose a file in a folder that you can write to"
        ) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise PoolError(f"cannot write {path}: {error.strerror}. Nothing was changed") from None
    finally:
        draft.unlink(missing_ok=True)
