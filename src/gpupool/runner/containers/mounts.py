"""The mounts as this node has them now: links followed, as the run's user, and judged again."""

import os

from gpupool.domain import upload
from gpupool.domain.container import CHECKPOINT_FOLDER, Allowance, Mount, unsafe_character
from gpupool.runner.command import CANNOT_RUN, CannotStart
from gpupool.runner.spec import ContainerSpec


def resolved_mounts(container: ContainerSpec, checkpoint_dir: str, uploads_dir: str | None) -> list[Mount]:
    """Outer targets come first, or they would cover the inner ones."""
    allowed = [Allowance(os.path.realpath(folder), is_ro) for folder, is_ro in container["allowed"]]
    mounts = [_own(checkpoint_dir, "checkpoint", CHECKPOINT_FOLDER)]
    if uploads_dir:
        mounts.append(_own(uploads_dir, "upload", upload.CONTAINER_FOLDER))
    for source, target, is_read_only in container["mounts"]:
        mounts.append(mount := Mount(_resolved(source), target, is_read_only))
        if not any(allowance.permits(mount) for allowance in allowed):
            what = "it" if mount.source == source else f"{mount.source}, where it leads,"
            how = "read" if is_read_only else "written"
            raise _refusal(source, f"the pool's `allowed_mounts` do not let {what} be {how}")
    return sorted(mounts, key=lambda mount: mount.target)


def _own(folder: str, kind: str, target: str) -> Mount:
    """Its user owns it and the folder above it, and could put a link in place of either."""
    root, *owned = folder.rsplit("/", 2)
    source = _resolved(folder)
    if source != os.path.join(os.path.realpath(root or "/"), *owned):
        raise _refusal(folder, f"the {kind} folder is a link to {source}")
    return Mount(source, target, is_read_only=False)


def _resolved(source: str) -> str:
    try:
        real = os.path.realpath(source, strict=True)
    except OSError as error:
        raise _refusal(source, str(error.strerror)) from None
    if char := unsafe_character(real):
        raise _refusal(source, f"the path {real!r} holds {char!r}, which container runtimes cannot take")
    return real


def _refusal(source: str, cause: str) -> CannotStart:
    return CannotStart(CANNOT_RUN, f"cannot mount {source}: {cause}")
