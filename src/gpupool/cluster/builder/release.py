"""The very gpupool that is running, packed for the head."""

import hashlib
import importlib.metadata
import io
import json
import sysconfig
import tarfile
from dataclasses import dataclass
from pathlib import Path

import gpupool
from gpupool.cluster.builder.shell import Shell
from gpupool.cluster.machine.installer import PARTS
from gpupool.cluster.machine.staging import NODE_NEEDS
from gpupool.cluster.messages import Release
from gpupool.cluster.requirements import closure, required_by
from gpupool.domain.errors import InvalidInput
from gpupool.version import VERSION

_PACKAGE = Path(gpupool.__file__).parent


@dataclass(frozen=True, slots=True)
class Parcel:
    release: Release
    files: dict[str, bytes]
    orders: dict[str, object]


def own_parcel(provider: str) -> Parcel:
    try:
        installed = importlib.metadata.distribution("gpupool")
    except importlib.metadata.PackageNotFoundError:
        raise InvalidInput(
            "run this from a gpupool that pip has installed, not from a cluster's own"
        ) from None
    requirements = sorted(str(one).partition(";")[0].strip() for one in required_by(installed, [provider]))
    pins = sorted(f"{name}=={version.partition('+')[0]}" for name, version in closure(requirements).items())
    found = (path for path in _PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    files = {str(path.relative_to(_PACKAGE.parent)): path.read_bytes() for path in sorted(found)}
    code = _name("code", [(path, hashlib.sha256(content).hexdigest()) for path, content in files.items()])
    libraries = _name("libraries", [requirements, pins, NODE_NEEDS])
    orders = {"code": code, "libraries": libraries, "requirements": requirements, "pins": pins}
    return Parcel(
        Release(VERSION, code, libraries),
        files,
        {**orders, "python": sysconfig.get_python_version(), "provider": provider},
    )


async def deliver(parcel: Parcel, head: Shell) -> None:
    """It runs nothing yet."""
    code = parcel.release.code
    unpack = f"mkdir -p {PARTS}; cd {PARTS}; mkdir .$$; tar -xz --no-same-owner -C .$$"
    await head.run(
        "uploading gpupool", f"{unpack}; [ -d {code} ] || mv .$$ {code}; rm -rf .$$", _archive(parcel)
    )
    stage = python_on(parcel.release.code, module="gpupool.cluster.machine.staging")
    await head.run("installing gpupool", f"flock {PARTS} {stage}", json.dumps(parcel.orders).encode())


def python_on(*parts: str, module: str) -> str:
    """A command that runs the module's `main` on these parts alone."""
    paths = ", ".join(f"'{PARTS / part}'" for part in parts)
    return f'python3 -I -S -c "import sys; sys.path += [{paths}]; from {module} import main; main()"'


def _name(kind: str, content: object) -> str:
    return f"{kind}-{hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]}"


def _archive(parcel: Parcel) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path, content in parcel.files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
