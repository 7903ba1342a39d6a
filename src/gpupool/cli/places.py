"""Where work runs: in the submitter's own folder if the pool has it too, and else in an uploaded copy."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpupool.cli.terminal import tell
from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.client.transport import Transport

_INHERITED = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
"""So that `python` means in a run what it means in the shell that submits it."""


class Written(NamedTuple):
    image: str | None
    mounts: tuple[str, ...]
    workdir: str | None
    upload: bool | str | None
    base: Path | None = None
    """What relative paths begin at. None is the current folder."""


class Places:
    """One for each command, so that a folder is compared and packed once."""

    def __init__(self, transport: "Transport", is_a_trial: bool = False) -> None:
        self._transport = transport
        self._is_a_trial = is_a_trial
        self._is_shared = cache(self._ask_if_shared)
        self._upload = cache(self._send)

    def keys(self, written: Written) -> dict[str, object]:
        """The host's paths are made absolute. A container's working folder is none of them."""
        image, mounts, workdir, upload, base = written
        parted = (mount.partition(":") for mount in mounts)
        sources = [(source and _absolute(source, base)) + colon + rest for source, colon, rest in parted]
        keys: dict[str, object] = {
            "image": image,
            "mounts": sources,
            "workdir": workdir,
            "upload": upload or None,
        }
        if isinstance(upload, str) or (image and not upload):
            return keys
        folder = _absolute(workdir or ".", base)
        if not upload and ((workdir and os.path.isabs(workdir)) or self._is_shared(folder)):
            return keys | {"workdir": folder}
        return keys | {"workdir": None, "upload": None if upload is False else self._upload(folder)}

    def inherited_env(self, written: Written) -> dict[str, str]:
        """A laptop's paths mean nothing on the pool."""
        if written.image or not self._is_shared(_absolute(".", written.base)):
            return {}
        return {name: os.environ[name] for name in _INHERITED if name in os.environ}

    def _ask_if_shared(self, folder: str) -> bool:
        from gpupool.client.remote import pool_sees

        # The job itself may be the one to find that its folder is missing.
        return pool_sees(
            self._transport, next(filter(os.path.isdir, (folder, *map(str, Path(folder).parents))))
        )

    def _send(self, folder: str) -> str:
        from gpupool.client import packing, remote
        from gpupool.domain.units import count_of, format_bytes

        if os.path.realpath(folder) in ("/", os.path.realpath(os.path.expanduser("~"))):
            raise InvalidInput(
                f"the pool cannot see {folder}, which holds too much that is private to be uploaded. "
                "Change to the project's folder, or add --no-upload (in a file, `upload: false`)"
            )
        if self._is_a_trial:
            with packing.packed(Path(folder)) as archive:
                return archive.id

        def announce(archive: packing.Archive) -> None:
            size = format_bytes(archive.size_bytes)
            tell(f"gpupool: uploading {folder}: {count_of(archive.files, 'file')}, {size}")

        return remote.upload(self._transport, Path(folder), announce)


def _absolute(path: str, base: Path | None) -> str:
    try:
        return os.path.abspath(os.path.join(base or "", os.path.expanduser(path)))
    except FileNotFoundError:
        raise InvalidInput("the current folder no longer exists. Change to one that does") from None
