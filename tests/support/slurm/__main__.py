"""The Slurm test cluster from a shell: python -m tests.support.slurm [OPTIONS] WHAT, as root.

-- COMMAND...   run a command in a fresh lab, and end the lab
up              start a lab that stays, and say how to use it
down FOLDER     end that lab
install         fetch what the labs need
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.slurm import keeper, programs
from tests.support.slurm.lab import VERSIONS, chosen_versions, slurm_lab
from tests.support.unix_users import UIDS
from tests.support.waiting import eventually


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.support.slurm", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--version", choices=VERSIONS, default=VERSIONS[0])
    parser.add_argument("--conf", action="append", default=[], metavar="LINE", help="one more for slurm.conf")
    parser.add_argument("--no-prolog", action="store_true")
    parser.add_argument("what", nargs="+", metavar="WHAT")
    options = parser.parse_args()
    new_lab = slurm_lab(options.version, "\n".join(options.conf), prolog=not options.no_prolog)
    match options.what:
        case command if "--" in sys.argv:
            with new_lab as lab, lab.entered():
                return subprocess.run(["env", "--", *command]).returncode
        case ["up"]:
            return _up(new_lab)
        case ["down", folder]:
            return _down(Path(folder).resolve())
        case ["install"]:
            return programs.install(chosen_versions())
    return parser.error("a command goes after --")


def _up(new_lab):
    """A lab lives as long as its maker, so a child makes it and stays behind."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        return 0 if os.read(reading, 1) else 1
    os.setsid()
    # Or the lab would hold the caller's pipes open for good.
    log = os.memfd_create("stderr")
    stderr = os.dup(2)
    os.dup2(log, 2)
    sys.stderr = os.fdopen(stderr, "w")
    with new_lab as lab:
        _write_doors(lab)
        print(f"Slurm {lab.version} is up. Run commands in it as root or as {', '.join(UIDS)}:")
        print(f"  {lab.folder}/as/root sinfo\n  {lab.folder}/as/alice sbatch --gres=gpu:1 --wrap 'sleep 9'")
        print(f"End it with:\n  {sys.executable} -m tests.support.slurm down {lab.folder}", flush=True)
        for descriptor in (0, 1, stderr):
            os.dup2(log, descriptor)
        os.write(writing, b".")
        psutil.Process(lab.namespaces.keeper_pid).wait()
    return 0


def _write_doors(lab):
    (lab.folder / "as").mkdir()
    for user in ("root", *UIDS):
        door = lab.folder / "as" / user
        door.write_text(f'#!/bin/sh\nexec {shlex.join(lab.prefix(user))} "$@"\n')
        door.chmod(0o755)


def _down(folder):
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if len(words) > 3 and Path(words[-3]).name == Path(keeper.__file__).name and words[-1] == str(folder):
            process.terminate()
            eventually(lambda: not folder.exists(), "the lab to end")
            return 0
    return f"no lab is running in {folder}"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
