"""The courier, through the real control plane, to tasks that are simulated."""

from collections import Counter

import pytest

from gpupool.control.remote.service import Remote
from gpupool.domain.errors import Conflict
from gpupool.domain.units import MINUTE_MS
from tests.simulation.laptops import Workers
from tests.simulation.shelf_checks import UPLOAD_IDS, Uploads, content_of
from tests.simulation.unpacking import Unpacking
from tests.simulation.world import ADMIN, World, make_nodes


class Rig:
    def __init__(self, folder):
        self.world, self._folder = World(make_nodes(1, 4)), folder
        self.tasks = Unpacking(self.world, Counter(), lambda: False)
        self.tasks.contents = {one[:16]: content_of(one) for one in UPLOAD_IDS}
        self.restart()

    def restart(self):
        world, self._workers = self.world, Workers()
        parts = world.pool, world.engine, {}, self._folder, world.settle
        self.remote = Remote(*parts, lambda: world.now_ms / 1000, self._workers)

    def send(self, upload_id):
        Uploads(self.world, Counter(), self._folder).send(self.remote.shelf, upload_id, 0)
        return upload_id

    def tend_for(self, seconds):
        for _ in range(seconds):
            self.remote.tend()
            while self._workers.under_way:
                self._workers.do(0)
            self.world.advance(1000)


def test_a_replica_that_is_restarted_after_its_upload_was_given_up_gets_it_once_it_can(tmp_path):
    rig = Rig(tmp_path)
    rig.world.endpoint("site", upload=UPLOAD_IDS[0], ready_timeout="30s")
    rig.world.advance(MINUTE_MS)
    rig.tend_for(5)
    assert rig.world.events("crashed")
    rig.send(UPLOAD_IDS[0])
    rig.tend_for(40)
    assert rig.world.show("site").ready_replicas == 1


def test_a_delivery_that_keeps_failing_is_tried_every_five_minutes(tmp_path):
    rig = Rig(tmp_path)
    rig.world.endpoint("site", upload=UPLOAD_IDS[0], ready_timeout="30s")
    rig.world.advance(MINUTE_MS)
    rig.tend_for(1200)
    visits = rig.tasks.visits
    rig.tend_for(900)
    assert rig.tasks.visits - visits == 3


def test_a_replica_of_a_forgotten_version_is_not_taken_for_one_of_the_newest(tmp_path):
    rig = Rig(tmp_path)
    world = rig.world
    site = world.endpoint("site", upload=rig.send(UPLOAD_IDS[0]), replicas=2).id
    rig.tend_for(120)
    world.endpoint("site", upload=rig.send(UPLOAD_IDS[1]), replicas=2)
    while not any(run.stop_cause for run in world.pool.runs_of(site)):
        rig.tend_for(1)
    forgotten = max(world.pool.runs_of(site), key=lambda run: run.attempt if run.startup_ms else 0)
    world.endpoint("site", upload=rig.send(UPLOAD_IDS[2]), replicas=2)
    with pytest.raises(Conflict, match="its folder is unknown"):
        rig.remote.destination(ADMIN, site, None, str(forgotten.attempt))
    rig.restart()
    rig.tend_for(200)
    assert rig.tasks.complaints == []
    assert world.show("site").ready_replicas == 2


def test_a_visit_finds_the_folder_of_a_replica_that_two_restarts_have_overtaken(tmp_path):
    rig = Rig(tmp_path)
    world = rig.world
    site = world.endpoint("site", upload=rig.send(UPLOAD_IDS[0]), replicas=2).id
    rig.tend_for(120)
    world.plane.restart(ADMIN, site)
    while not any(run.stop_cause for run in world.pool.runs_of(site)):
        rig.tend_for(1)
    overtaken = max(world.pool.runs_of(site), key=lambda run: run.attempt if run.startup_ms else 0)
    world.plane.restart(ADMIN, site)
    assert rig.remote.destination(ADMIN, site, None, str(overtaken.attempt)).upload_id == UPLOAD_IDS[0]
