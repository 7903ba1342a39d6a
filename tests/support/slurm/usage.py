"""Slurm's own account of GPU time, as sreport gives it."""

import re
import time

from tests.support.waiting import eventually

_HOUR = 3600


def sreport_gpu_seconds(lab):
    eventually(lambda: _is_stored(lab), "slurmdbd to hold the end of every job")
    # A roll-up may end in the future, which brings in the unfinished hour.
    start, end = _whole_hour(lab.started_at), _whole_hour(time.time() + 2 * _HOUR)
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
    return queued == "0"
