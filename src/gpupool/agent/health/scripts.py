"""A site's own checks. As with Nagios, one exits with 0 if all is well, 1 to warn and 2 for a fault."""

import os
import stat
import subprocess
from pathlib import Path

from gpupool.domain.health.rules import SCRIPT_PREFIX
from gpupool.engines.local.deadline import run_within
from gpupool.health.examination import Check, Symptom, not_run

FOLDER = "etc/gpupool/health.d"

_OK, _WARNING, _FAULT = 0, 1, 2
_LEFTOVERS = ("~", ".bak", ".dpkg-old", ".dpkg-dist", ".rpmsave", ".rpmnew")


Started = dict[Path, "subprocess.Popen[bytes]"]


def check_scripts(root: Path, timeout_s: float, started: Started) -> list[Check]:
    """`started` is kept from call to call. A script that is stuck, as on a dead mount, is not run again."""
    folder = root / FOLDER
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        return [not_run("scripts", f"{folder}: {error.strerror}")]
    scripts = [path for path in paths if not path.name.startswith(".") and not path.name.endswith(_LEFTOVERS)]
    return [_check(script, timeout_s, started) for script in scripts]


def _check(script: Path, timeout_s: float, started: Started) -> Check:
    stem = script.stem.encode(errors="replace").decode()
    name = SCRIPT_PREFIX + stem.lower()
    if script in started and started[script].poll() is None:
        return not_run(name, "its last run is stuck, and cannot be killed")
    try:
        # For a loop of links, `resolve` would raise no OSError.
        target = Path(os.path.realpath(script, strict=True))
        if any(map(_is_open_to_others, (script.parent, target.parent, target))):
            return not_run(name, "others than root and you can change it, or its folder")
        status, lines, started[script] = run_within([str(target)], timeout_s)
    except OSError as error:
        return not_run(name, f"it cannot be run: {error.strerror}")
    if status is None:
        return not_run(name, f"it did not end within {timeout_s:g} s")
    said = lines[0][:200] if lines else f"it exited with {status}"
    if status not in (_OK, _WARNING, _FAULT):
        return not_run(name, f"it exited with {status}{f': {said}' if lines else ''}")
    rule = "site-warning" if status == _WARNING else name
    return Check(name, said, [Symptom(rule, stem, lines or [said])] if status else [])


def _is_open_to_others(path: Path) -> bool:
    found = path.stat()
    return found.st_uid not in (0, os.geteuid()) or bool(found.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
