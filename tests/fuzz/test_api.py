"""A short run of Schemathesis, the same every time. `make fuzz` has the long one."""

import re
import subprocess
import sys

import pytest

from tests.support.offline import offline


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_no_answer_is_a_server_error_or_differs_from_the_description():
    options = ["--phases", "fuzzing", "--max-examples", "6", "--generation-deterministic"]
    # The order of sets decides what is generated too.
    command = ["env", "PYTHONHASHSEED=0", sys.executable, "-m", "tests.fuzz.api", "--here", "slurm", *options]
    done = offline(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-20_000:]
    succeeded, routes = map(int, re.search(r"(\d+) of (\d+) routes succeeded", done.stdout).groups())
    assert succeeded >= 0.75 * routes, "too few requests get past a refusal. See grounding.py"
