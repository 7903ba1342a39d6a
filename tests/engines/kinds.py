"""Where a conformance test runs: on the local engine and as a Slurm job, and if it says so, as a step."""

import pytest

from tests.support.slurm.lab import chosen_versions


def _on_slurm(kind):
    return [pytest.param(f"{kind}-{version}", marks=pytest.mark.slurm) for version in chosen_versions()]


AS_JOBS = ["local", *_on_slurm("job")]

also_as_step = pytest.mark.parametrize("bench", [*AS_JOBS, *_on_slurm("step")], indirect=True)
"""For what passes through a holder: starts, stops, deadlines and results. The rest is the same runner."""
