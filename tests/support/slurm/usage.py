"""Slurm's own account of GPU time, as sreport gives it."""

import re
import time

from tests.support.slurm import backing
from tests.support.slurm.config import CLUSTER
from tests.support.waiting import eventually

_HOUR = 3600
# On 22.05 a run can lack its eligible time for some seconds, and until then a roll-up passes over it.
_HALF_STORED = (
    f"SELECT id_job FROM slurm_acct_db.{CLUSTER}_job_table"
    " WHERE time_eligible = 0 AND time_start > 0 AND time_end != time_start"
)


def sreport_gpu_seconds(lab):
    eventually(lambda: _is_stored(lab), "slurmdbd to hold every run in full")
    # A roll-up that begins in an hour before the cluster was registered finds nothing at all.
    submitted = lab.run(["sacct", "-anXPD", "-Snow-1days", "-oSubmit"], env={"SLURM_TIME_FORMAT": "%s"})
    start = _whole_hour(min(map(int, submitted.stdout.split()), default=time.time()))
    # It may end in the future, which brings in the unfinished hour.
    end = _whole_hour(time.time() + 2 * _HOUR)
    lab.run(["sacctmgr", "--immediate", "rollup", start, end])
    report = ["cluster", "AccountUtilizationByUser", f"Start={start}", f"End={end}"]
    lines = lab.run(["sreport", "-nP", "-Tgres/gpu", "-tseconds", *report, "Format=Account,Login,Used"])
    rows = (line.split("|") for line in lines.stdout.splitlines())
    # Rows without a user repeat the sum of those below them.
    return {(account.strip(), user): int(used) for account, user, used in rows if user and int(used)}


def _whole_hour(moment):
    return time.strftime("%Y-%m-%dT%H:00:00", time.localtime(moment))


def _is_stored(lab):
    queued = re.search(r"DBD Agent queue size: *(\d+)", lab.run(["sdiag"]).stdout)[1]
    return queued == "0" and not backing.query(lab, _HALF_STORED)
