"""Images and mounts as specs write them, and a pool's `containers` section."""

import posixpath
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gpupool.domain import upload
from gpupool.domain.container import CHECKPOINT_FOLDER, Allowance, Mount, is_within, unsafe_character
from gpupool.domain.specs.fields import OneOrMany, Section, lower_case

_IMAGE_NAME = re.compile(
    r"(docker://)?([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?[/#])?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*"
    r"(:[A-Za-z0-9_][A-Za-z0-9._-]{0,127})?(@sha256:[0-9a-f]{64})?"
)
_RESERVED_TARGETS = (CHECKPOINT_FOLDER, upload.CONTAINER_FOLDER, "/proc", "/sys")
_Path = Annotated[str, Field(max_length=4096)]


def parse_mount(written: str) -> Mount:
    """A relative source stays so, for the command line to resolve."""
    paths, is_read_only = _split_mode(written)
    if len(paths) > 2:
        raise ValueError(f"{written[:80]!r} is not a mount. Write SOURCE, SOURCE:TARGET or SOURCE:TARGET:ro")
    source = _normalized(paths[0])
    if len(paths) == 1 and not posixpath.isabs(source):
        raise ValueError(f"say where the container is to see it, like {source}:/work")
    target = _absolute(paths[-1])
    if target == "/" or any(is_within(target, one) or is_within(one, target) for one in _RESERVED_TARGETS):
        raise ValueError(f"nothing can be mounted on {target}. Choose another target, like {source}:/data")
    return Mount(source, target, is_read_only)


def _parse_allowance(written: str) -> Allowance:
    paths, is_read_only = _split_mode(written)
    if len(paths) > 1:
        raise ValueError(f"{written[:80]!r} is not a folder. Write /models, or /models:ro for reading only")
    return Allowance(_absolute(paths[0]), is_read_only)


def _split_mode(written: str) -> tuple[list[str], bool]:
    *paths, last = written.split(":")
    return (paths, last == "ro") if paths and last in ("ro", "rw") else ([*paths, last], False)


def _normalized(path: str) -> str:
    if not path:
        raise ValueError("a path is empty")
    if char := unsafe_character(path):
        raise ValueError(f"the path {path[:80]!r} holds {char!r}, which container runtimes cannot take")
    if ".." in path.split("/"):
        raise ValueError(f"the path {path[:80]!r} holds '..'. Write it in full")
    return posixpath.normpath(re.sub("^/+", "/", path))


def _absolute(path: str) -> str:
    if path and not posixpath.isabs(path):
        raise ValueError(f"{path[:80]!r} is not an absolute path")
    return _normalized(path)


def _check_image(image: str) -> str:
    if image.startswith("/"):
        return _normalized(image)
    if not _IMAGE_NAME.fullmatch(image):
        raise ValueError(
            f"{image[:80]!r} is not an image. Write [REGISTRY/]NAME[:TAG] with the name in lower case, "
            "or the absolute path of an image file"
        )
    return image


def _check_targets(mounts: tuple[str, ...]) -> tuple[str, ...]:
    targets = [parse_mount(mount).target for mount in mounts]
    if repeated := next((target for target in targets if targets.count(target) > 1), None):
        raise ValueError(f"two mounts have the target {repeated}")
    return mounts


def _runtime_name(written: object) -> object:
    return "enroot" if lower_case(written) == "pyxis" else lower_case(written)


Image = Annotated[_Path, AfterValidator(_check_image)]
Mounts = Annotated[
    tuple[Annotated[_Path, AfterValidator(lambda written: str(parse_mount(written)))], ...],
    Field(max_length=100),
    OneOrMany,
    AfterValidator(_check_targets),
]
_Runtime = Annotated[Literal["podman", "docker", "apptainer", "enroot"], BeforeValidator(_runtime_name)]
_Allowed = Annotated[_Path, AfterValidator(lambda written: str(_parse_allowance(written)))]


class Containers(Section):
    runtime: _Runtime | None = None
    program: Annotated[_Path, AfterValidator(_absolute)] | None = None
    allowed_mounts: Annotated[tuple[_Allowed, ...], OneOrMany] = ()

    @model_validator(mode="after")
    def _check_program(self) -> Self:
        if self.program and not self.runtime:
            raise ValueError("say which `runtime` that `program` is")
        return self

    @property
    def allowances(self) -> tuple[Allowance, ...]:
        return tuple(map(_parse_allowance, self.allowed_mounts))
