"""Slurm's own account of GPU time, as sreport gives it."""

import itertools
import re
import time
from collections import Counter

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
    submitted = lab.run(["sacct", "-anXPD", "-Snow-1days", "-oSubmit"], env={"SLURM_TIME_FORMAT": "%s"})
    now = int(time.time())
    first = min(map(int, submitted.stdout.split()), default=now)
    hours = [_whole_hour(moment) for moment in range(first, now + 2 * _HOUR, _HOUR)]
    # It may end in the future, which brings in the unfinished hour.
    lab.run(["sacctmgr", "--immediate", "rollup", hours[0], hours[-1]])
    # sreport leaves out the unfinished hour, unless it is asked for that one alone.
    return dict(sum((_of_hour(lab, *edges) for edges in itertools.pairwise(hours)), Counter()))


def _of_hour(lab, start, end):
    report = ["cluster", "AccountUtilizationByUser", f"Start={start}", f"End={end}"]
    lines = lab.run(["sreport", "-nP", "-Tgres/gpu", "-tseconds", *report, "Format=Account,Login,Used"])
    rows = (line.split("|") for line in lines.stdout.splitlines())
    # Rows without a user repeat the sum of those below them.
    return Counter({(account.strip(), user): int(used) for account, user, used in rows if user})


def _whole_hour(moment):
    return time.strftime("%Y-%m-%dT%H:00:00", time.localtime(moment))


def _is_stored(lab):
    queued = re.search(r"DBD Agent queue size: *(\d+)", lab.run(["sdiag"]).stdout)[1]
    return queued == "0" and not backing.query(lab, _HALF_STORED)
