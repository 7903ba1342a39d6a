"""Keeps the backup controller able to take over.

slurmdbd goes down with the head, so the backup has only the copy of the accounts that slurmctld saves, by
itself every five minutes. It refuses users who are not in that, and exits if a GPU type is not.
"""

from functools import partial

from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.manifests import digest
from gpupool.cluster.machine.system import run
from gpupool.domain.units import SECOND_MS

_WHAT = "saving Slurm's accounts for the backup"
_EVERY_MS = 10 * SECOND_MS


def keep_current(keeper: Keeper) -> None:
    if keeper.roster.layout.backup and keeper.is_due(_WHAT, _EVERY_MS):
        keeper.send(_WHAT, partial(_save_if_changed, keeper))


def _save_if_changed(keeper: Keeper) -> None:
    listed = digest(
        [
            run("sacctmgr", "--noheader", "--parsable2", "show", one, timeout_s=60)
            for one in ("tres", "association")
        ]
    )
    if listed != keeper.roster.saved_accounts:
        run("scontrol", "reconfigure", timeout_s=60)
        with keeper.changing() as roster:
            roster.saved_accounts = listed
