"""The Kubernetes test cluster from a shell: python -m tests.support.kubernetes [OPTIONS] WHAT, as root.

-- COMMAND...   run a command in a fresh lab, with kubectl on its PATH, and end the lab
install         fetch what the labs need
"""

import argparse
import os
import subprocess
import sys

import pytest

from tests.support.kubernetes import programs
from tests.support.kubernetes.lab import kubernetes_lab


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.support.kubernetes",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("--real-kubelet", action="store_true")
    parser.add_argument("what", nargs="+", metavar="WHAT")
    options = parser.parse_args()
    if "--" in sys.argv:
        path = f"PATH={programs.kubectl().parent}:{os.environ['PATH']}"
        with kubernetes_lab(real_kubelet=options.real_kubelet) as lab, lab.entered():
            return subprocess.run(["env", "--", path, *options.what]).returncode
    if options.what == ["install"]:
        return programs.install()
    return parser.error("a command goes after --")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
