"""The Slurm engine while slurmctld does not answer."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm import engine


@pytest.mark.parametrize(("slow_s", "stands_s", "calls"), [(0, 60, 1), (0, 0, 3), (60, 60, 3)])
def test_only_a_slow_failure_answers_for_the_next_moment(tmp_path, monkeypatch, slow_s, stands_s, calls):
    monkeypatch.setattr(engine, "_SLOW_FAILURE_S", slow_s)
    monkeypatch.setattr(engine, "_FAILURE_STANDS_S", stands_s)
    asked = []

    def run(*command):
        asked.append(command)
        raise Unavailable("slurmctld does not answer")

    with closing(engine.SlurmEngine(SimpleNamespace(run=run), tmp_path, None)) as slurm:
        for _ in range(3):
            with pytest.raises(Unavailable, match="slurmctld does not answer"):
                slurm.observe()
    assert len(asked) == calls
