"""Applying a job whose folder has changed."""

import pytest

from gpupool.domain.errors import Conflict
from gpupool.domain.units import MINUTE_MS
from tests.simulation.world import World, make_nodes

OLD, NEW = "1" * 64, "2" * 64
JOB = {"kind": "job", "name": "train", "command": "train", "env": {"WORK_MS": 1000}}


def test_changed_files_run_a_job_again_only_on_request():
    world = World(make_nodes(1, 2))
    first = world.apply(JOB | {"upload": OLD}).workload
    with pytest.raises(Conflict, match="live with another gpus,"):
        world.apply(JOB | {"upload": NEW, "gpus": 2})
    for ending in ("files, stop it, and `apply --again`", "got its copy"):
        assert world.apply(JOB | {"upload": OLD}).warnings == []
        applied = world.apply(JOB | {"upload": NEW})
        assert (applied.action, applied.workload.id) == ("unchanged", first.id)
        assert applied.warnings[0].endswith(ending)
        world.advance(MINUTE_MS)
    applied = world.apply(JOB | {"upload": NEW}, again=True)
    assert (applied.action, applied.warnings, world.show("train").spec["upload"]) == ("created", [], NEW)


def test_a_job_is_told_when_it_will_not_see_the_results_of_the_one_before():
    world = World(make_nodes(1, 2))
    world.apply(JOB | {"upload": OLD})
    assert world.apply(JOB | {"name": "same", "after": "train", "upload": OLD}).warnings == []
    (warning,) = world.apply(JOB | {"name": "edited", "after": "train", "upload": NEW}).warnings
    assert "other files than 'train' had" in warning
