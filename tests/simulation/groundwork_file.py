"""The file that a built cluster's keeper writes, and the chore that keeps the pool's policy on it."""

import pytest

from gpupool.control.clusters import groundwork
from gpupool.domain.errors import Unavailable
from gpupool.domain.specs.groundwork import Groundwork


class GroundworkFile:
    """It stands in for its own path."""

    def __init__(self, world, dice, seen):
        self._world, self._dice, self._seen = world, dice, seen
        self._written = self._draw()
        self._is_damaged = False
        self.follow()

    def acts(self):
        return {self._rewrite: 1.5}

    def chores(self):
        return [self.follow]

    def read_bytes(self):
        whole = self._written.model_dump_json().encode()
        return whole[:40] if self._is_damaged else whole

    def follow(self):
        groundwork.lay(self._world.pool, self)
        with self._world.pool.reading():
            spec, written = self._world.pool.spec, self._written
        has_spares = written.spares in (None, spec.health.spares)
        assert has_spares, "the policy has left its groundwork"
        assert spec.users.keys() >= set(written.users), "the policy has left its groundwork"

    def _draw(self):
        places = {"socket": "/keeper", "url": "https://head.test", "gateway_url": "https://head.test:8443"}
        users, spares = self._dice.choice(((), ("cy",), ("cy", "di"))), self._dice.choice((None, 0, 1, 2))
        return Groundwork(name="built", tester="tester", users=users, spares=spares, **places)

    def _rewrite(self):
        self._seen["groundwork changed"] += 1
        self._written, self._is_damaged = self._draw(), True
        before = self._world.pool.spec
        with pytest.raises(Unavailable, match="damaged"):
            groundwork.lay(self._world.pool, self)
        assert self._world.pool.spec is before, "a damaged file changed the policy"
        self._is_damaged = False
        self.follow()
