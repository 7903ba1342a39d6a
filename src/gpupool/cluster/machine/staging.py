"""On the head, gets the libraries of a release that has just been uploaded, and proves that it loads.

It runs on the system's Python, before there is any library.
"""

import importlib
import importlib.metadata
import json
import os
import pkgutil
import shutil
import sys
import sysconfig
from pathlib import Path

from gpupool.cluster.machine.installer import PARTS
from gpupool.cluster.machine.system import run
from gpupool.domain.errors import PoolError

NODE_NEEDS = (
    *("click", "cryptography", "inotify-simple", "msgspec", "nvidia-ml-py", "psutil", "pydantic", "rich"),
    *("pathspec", "prometheus-client", "ruamel.yaml", "tzdata", "wsproto"),
)
"""What a machine that is no controller gets: a tenth of the whole."""
NODE_RUNS = "gpupool.agent", "gpupool.cli.main", "gpupool.client", "gpupool.cluster.machine", "gpupool.runner"
_HEAD_RUNS = "gpupool.server", "gpupool.gateway", "gpupool.cluster.keeper", "gpupool.store", "gpupool.reports"
_NEVER_IMPORTED = "__main__", "torch_program", "env"
_NEEDS_AN_EXTRA = "gpupool.store.postgresql."


def stage(
    code: str, libraries: str, requirements: list[str], pins: list[str], python: str, provider: str
) -> None:
    """`pins` are the versions that work on that `python`, and may not exist for another."""
    os.umask(0o022)
    pins = pins if python == sysconfig.get_python_version() else []
    whole, for_nodes = PARTS / libraries, PARTS / f"{libraries}-node"
    if not whole.is_dir():
        draft, constraints = _draft_of(whole), PARTS / ".constraints"
        constraints.write_text("\n".join(pins))
        options = (
            "--quiet",
            "--no-compile",
            "--disable-pip-version-check",
            "--no-cache-dir",
            "--prefer-binary",
        )
        pip = sys.executable, "-m", "pip", "install", *options, "--target", draft, "--constraint", constraints
        run(*pip, *requirements, what="installing gpupool's libraries with pip")
        draft.rename(whole)
    _prove_apart(code, whole, *NODE_RUNS, *_HEAD_RUNS, f"gpupool.providers.{provider}")
    if not for_nodes.is_dir():
        sys.path.append(str(whole))
        draft = _draft_of(for_nodes)
        run("cp", "--archive", "--link", *(whole / name for name in _folders_for_nodes(whole)), draft)
        draft.rename(for_nodes)
    _prove_apart(code, for_nodes, *NODE_RUNS)


def _draft_of(part: Path) -> Path:
    shutil.rmtree(draft := part.with_name(f".{part.name}"), ignore_errors=True)
    draft.mkdir()
    return draft


def _folders_for_nodes(whole: Path) -> set[str]:
    from packaging.utils import canonicalize_name

    from gpupool.cluster.requirements import closure

    needed = closure(NODE_NEEDS, [str(whole)])
    found = importlib.metadata.distributions(path=[str(whole)])
    files = (file for one in found if canonicalize_name(one.name) in needed for file in one.files or ())
    return {file.parts[0] for file in files if file.parts[0] != ".." and (whole / file).exists()}


def _prove_apart(code: str, libraries: Path, *packages: str) -> None:
    paths = [str(PARTS / code), str(libraries)]
    program = f"import sys; sys.path += {paths}; from {__name__} import prove; prove(*{packages})"
    run(sys.executable, "-I", "-S", "-c", program, what="loading this version of gpupool on the head")


def prove(*packages: str) -> None:
    """It also leaves the bytecode that users may not write."""
    for name in packages:
        for module in pkgutil.walk_packages(
            getattr(importlib.import_module(name), "__path__", []), f"{name}."
        ):
            if module.name.rpartition(".")[2] not in _NEVER_IMPORTED and not module.name.startswith(
                _NEEDS_AN_EXTRA
            ):
                importlib.import_module(module.name)


def main() -> None:
    try:
        stage(**json.load(sys.stdin))
    except PoolError as error:
        sys.exit(error.message)
