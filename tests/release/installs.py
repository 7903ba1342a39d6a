"""Installs gpupool as its users do, each time into a new environment outside the checkout, and runs it there.

python -m tests.release.installs [wheel] [git] [lowest]

`git` installs the last commit. `lowest` takes the lowest version of each dependency that is allowed.
"""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WAYS = ("wheel", "git", "lowest")
_LONGEST_STEP_S = 900

# The demo loads only part of the package, and a dependency that is not declared shows only on import.
_IMPORT_EVERYTHING = """
import importlib, pkgutil, sys, gpupool
assert gpupool.__file__.startswith(sys.prefix), gpupool.__file__
for module in pkgutil.walk_packages(gpupool.__path__, "gpupool.", onerror=lambda name: None):
    if not module.name.endswith("__main__") and not module.name.startswith(tuple(sys.argv[1:])):
        importlib.import_module(module.name)
"""
_NOT_IMPORTED = (
    # Those of the extras.
    *(f"gpupool.providers.{cloud}." for cloud in ("aws", "azure", "digitalocean", "gcp", "nebius", "oci")),
    *("gpupool.engines.kubernetes.", "gpupool.server.kubernetes_footing", "gpupool.mcp."),
    "gpupool.store.postgresql.",
    # Programs that something else runs.
    *("gpupool.agent.acceptance.torch_program", "gpupool.demo.programs.", "gpupool.store.migrations.env"),
)
_JOBS = "job,user,gpus,submit,start,end\n" + "".join(
    f"{day},ada,8,2026-03-{day:02}T08:00:00,2026-03-{day:02}T09:00:00,2026-03-{day:02}T17:00:00\n"
    for day in range(1, 29)
)


def lowest_versions():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [one.replace(">=", "==") for one in dependencies]


def check(way, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GPUPOOL_", "PYTHON"))}

    def run(*command):
        done = subprocess.run(
            command,
            cwd=folder,
            env=env,
            timeout=_LONGEST_STEP_S,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode != 0:
            sys.exit(f"{way}: this failed: {' '.join(map(str, command))[:300]}\n{done.stdout[-6000:]}")
        return done.stdout

    programs = folder / "venv" / "bin"
    run("sh", ROOT / "scripts" / "create-venv.sh", sys.executable, programs.parent)
    if way == "git":
        package = f"git+{ROOT.as_uri()}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"
    else:
        run(programs / "pip", "wheel", "--no-deps", ROOT)
        [package] = folder.glob("*.whl")
    run(programs / "pip", "install", package, *(lowest_versions() if way == "lowest" else ()))
    run(programs / "python", "-c", _IMPORT_EVERYTHING, *_NOT_IMPORTED)
    (folder / "jobs.csv").write_text(_JOBS)
    for command, report in (("usage", "usage.html"), ("usage", "usage.xlsx"), ("plan", "plan.html")):
        run(programs / "gpupool", command, "jobs.csv", "-o", report)
    story = run(programs / "gpupool", "demo")
    if "verify passed" not in story:
        sys.exit(f"{way}: the demo did not play to its end:\n{story}")


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(WAYS):
        sys.exit(__doc__)
    for chosen in sys.argv[1:] or WAYS:
        began_s = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            check(chosen, Path(scratch))
        print(f"{chosen}: installed, and the demo played, in {time.monotonic() - began_s:.0f} s", flush=True)
