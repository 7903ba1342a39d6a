"""Keeps the controllers' copies of Slurm's accounts current.

slurmdbd tells slurmctld of a change once, so one that comes while slurmctld restarts is lost until its next
start. The backup has only the copy that slurmctld saves, by itself every five minutes, since slurmdbd goes
down with the head. It refuses users who are not in that, and exits if a GPU type is not.
"""

import re
from contextlib import suppress
from functools import partial

from gpupool.cluster.keeper.drafting import digest
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.domain.errors import PoolError
from gpupool.domain.units import MINUTE_MS, SECOND_MS

_WHAT = "Slurm's accounts"
_LACKING = "accounts that slurmctld lacks"
_RESTART = "restarting slurmctld"
_LOST_AFTER_MS = 2 * SECOND_MS


def keep_current(keeper: Keeper) -> None:
    is_arriving = any(one.has_gpus and one.agent and not one.is_proven for one in keeper.members())
    if keeper.is_due(_WHAT, (3 if is_arriving or _LACKING in keeper.since_ms else 15) * SECOND_MS):
        keeper.send(_WHAT, partial(_look, keeper))


def _look(keeper: Keeper) -> None:
    # Slurm is often away for a moment, and the pool says so if that lasts.
    with suppress(PoolError):
        recorded = _listed(keeper, "association", "format=id,qos")
        known = re.findall(r"\bID=([0-9]+)", keeper.run("scontrol", "show", "assoc_mgr", "flags=assoc"))
        if {line.partition("|")[0] for line in recorded.split()}.issubset(known):
            keeper.since_ms.pop(_LACKING, None)
            if keeper.roster.layout.backup:
                _save_if_changed(keeper, digest(recorded, _listed(keeper, "tres")))
            return
        is_lost = keeper.clock() - keeper.since_ms.setdefault(_LACKING, keeper.clock()) >= _LOST_AFTER_MS
        if is_lost and keeper.is_due(_RESTART, 5 * MINUTE_MS):
            keeper.run("systemctl", "restart", "slurmctld")


def _listed(keeper: Keeper, *what: str) -> str:
    return keeper.run("sacctmgr", "--noheader", "--parsable2", "show", *what)


def _save_if_changed(keeper: Keeper, accounts: str) -> None:
    if accounts != keeper.roster.saved_accounts:
        keeper.run("scontrol", "reconfigure")
        with keeper.changing() as roster:
            roster.saved_accounts = accounts
