"""A story on one machine, whose work comes with uploads, and in which people leave their shells open."""

import os
import tempfile
from pathlib import Path

from gpupool.domain.units import HOUR_MS
from tests.simulation.laptops import Laptops
from tests.simulation.policies import TEAMS
from tests.simulation.scenario import Scenario

_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class RemoteScenario(Scenario):
    lengths = (15, 20, 25, 30, 60)
    laptop_share = 0.4

    def _set_stage(self):
        self._folder = tempfile.TemporaryDirectory(prefix="gpupool-shelf-", dir=_IN_MEMORY)
        parts = self.world, self.random, self.seen, self.line, self.meters
        self.laptops = Laptops(*parts, Path(self._folder.name))
        self._bystanders += (self.laptops,)

    def play(self):
        with self._folder:
            return super().play()

    def _acts(self):
        return super()._acts() | {
            self._open_shell: 8 * self.laptop_share,
            self._update_files: 8 * self.laptop_share,
        }

    def _restart(self):
        super()._restart()
        self.laptops.restart()

    def _drain(self):
        """First the shelf is tidied once more, with the endless work still live."""
        self.world.advance(HOUR_MS)
        self.world.settle()
        super()._drain()

    def _conclude(self):
        seen = super()._conclude()
        self.laptops.finish()
        return seen | self.seen

    def _files(self, is_for_job):
        is_uploaded = self.random.random() < self.laptop_share
        return {"upload": self.laptops.upload(may_be_gone=is_for_job)} if is_uploaded else {}

    def _open_shell(self):
        dice = self.random
        self.serial += 1
        shell = self.world.job(
            f"shell{self.serial}",
            project=dice.choice(TEAMS),
            gpus=dice.choice((0, 1, 1, 2)),
            idle_timeout=dice.choice(("30s", "1m", "15m")),
            env=(env := dice.choice(({}, {}, {"IDLE": 1}))),
            **self._files(is_for_job=True),
        )
        self.acknowledged.add(shell.id)
        if dice.random() < 0.3 or env:
            self.meters.measure()

    def _update_files(self):
        """An endpoint's versions come to have different uploads."""
        for _ in range(self.random.choice((1, 1, 3))):
            upload_id = self.laptops.upload(may_be_gone=False)
            self.world.endpoint(
                "site", project="a", gpus=1, replicas=2, ready_timeout="30s", upload=upload_id
            )
            self.world.advance(self.random.choice((0, 6_000, 70_000)))
