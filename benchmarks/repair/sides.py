"""Who deals with a failed node: gpupool, or Slurm alone. Each has three nodes, of which a job takes two."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.machine_room import XID_79, machine_room
from tests.support.slurm.config import RUN, Node
from tests.support.slurm.lab import Lab, slurm_lab
from tests.support.slurm_pool import SlurmPool

CHECK_EVERY_S = 5

_USER = "alice"
_NODES = [Node(name, gpus=1) for name in ("n1", "n2", "n3")]
# The lab's own settings are the tuned ones.
_DEFAULTS = """SchedulerParameters=sched_interval=60,bf_interval=30,sched_min_interval=2,batch_sched_delay=3
KillWait=30
AuthInfo=cred_expire=120
SlurmdTimeout=300"""
_CHECK = RUN / "health-check"
_CHECK_SCRIPT = """#!/bin/sh
export SLURM_CONF={conf} PATH=/usr/bin:/bin
if grep -qs 'Xid.*: 79,' {logs}/"$SLURMD_NODENAME.kernel"; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DOWN Reason='Xid 79'
fi
"""


class Side(NamedTuple):
    is_ours: bool
    is_tuned: bool
    is_plain: bool = True
    """Whether the job comes from sbatch, or through gpupool."""


class SlurmAlone:
    """Slurm reads no kernel log, so it gets a `HealthCheckProgram` that does."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def run_on_two_nodes(self, script: str) -> None:
        task = f"srun sh -c {shlex.quote(script)}"
        self.lab.sbatch(_USER, "--nodes=2", "--gres=gpu:1", "--output=/dev/null", script=task)

    def log_fatal_error(self, node: str) -> None:
        (self.lab.logs / f"{node}.kernel").write_text(f"{XID_79}\n")


class WithPool(SlurmAlone):
    def __init__(self, pool: SlurmPool, is_plain: bool) -> None:
        super().__init__(pool.lab)
        self._pool = pool
        self._is_plain = is_plain

    def run_on_two_nodes(self, script: str) -> None:
        if self._is_plain:
            super().run_on_two_nodes(script)
        else:
            self._pool.job(_USER, "train", script, nodes=2)

    def log_fatal_error(self, node: str) -> None:
        self._pool.write_kernel_line(node, XID_79)


@contextmanager
def cluster_of(side: Side, version: str) -> Iterator[SlurmAlone]:
    conf = "" if side.is_tuned else _DEFAULTS
    if side.is_tuned and not side.is_ours:
        conf = f"HealthCheckProgram={_CHECK}\nHealthCheckInterval={CHECK_EVERY_S}"
    with slurm_lab(version, conf, _NODES, prolog=side.is_ours) as lab, lab.entered():
        if not side.is_ours:
            _CHECK.write_text(_CHECK_SCRIPT.format(conf=lab.conf, logs=lab.logs))
            _CHECK.chmod(0o755)
            yield SlurmAlone(lab)
            return
        with SlurmPool(lab) as pool, machine_room(pool, {"health": {"spares": 1}}) as room:
            # The reboot has no effect, so the failed node stays as silent as it does under Slurm alone.
            room.close()
            yield WithPool(pool, side.is_plain)
