"""A container that a run's command is to run in, and the folders that it may see."""

from dataclasses import dataclass

CHECKPOINT_FOLDER = "/gpupool/checkpoints"
"""Where a container sees its workload's checkpoints."""

_SEPARATORS = ",:\"'`$\\"


@dataclass(frozen=True, slots=True)
class Mount:
    source: str
    target: str
    is_read_only: bool

    def __str__(self) -> str:
        return f"{self.source}:{self.target}" + (":ro" if self.is_read_only else "")


@dataclass(frozen=True, slots=True)
class Allowance:
    """A folder, and all that is below it, that containers may mount."""

    folder: str
    is_read_only: bool

    def __str__(self) -> str:
        return self.folder + (":ro" if self.is_read_only else "")

    def permits(self, mount: Mount) -> bool:
        return is_within(mount.source, self.folder) and (mount.is_read_only or not self.is_read_only)


@dataclass(frozen=True, slots=True)
class Container:
    image: str
    mounts: tuple[Mount, ...] = ()
    allowed: tuple[Allowance, ...] = ()
    """The node judges the mounts again, since only it can follow their links."""
    workdir: str | None = None
    """Inside. None is the image's own."""
    chosen_variables: tuple[str, ...] = ()
    """Those that the spec names. Any other PATH or HOME is the host's, and stays outside."""
    runtime: str | None = None
    """None is whichever the node has."""
    program: str | None = None


def is_within(path: str, folder: str) -> bool:
    """Both are absolute and normalized."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def unsafe_character(path: str) -> str | None:
    """One that some runtime would read as the end of the path, or hand to a shell."""
    return next((char for char in path if char in _SEPARATORS or not char.isprintable()), None)
