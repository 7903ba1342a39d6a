"""The command that the help prints, on real Slurm."""

from collections import Counter

import polars as pl

from gpupool.readers.sacct_command import EVENTS_COMMAND, SACCT_COMMAND, SACCT_COMMAND_FOR_A_PLAN
from tests.readers.reading import rows
from tests.support.waiting import eventually

WAYS_TO_ASK = {
    "gres": ("--gres=gpu:h100:8",),
    "gpus": ("--gpus=8", "--nodes=1"),
    "per|node": ("--gpus-per-node=8",),
    "exclusive": ("--exclusive", "--nodes=1"),
}


def by_owner(files):
    owned = files.runs.with_columns(seconds=(pl.col("end_ms") - pl.col("start_ms")) * pl.col("gpus") / 1000)
    sums = owned.group_by("project", "user").agg(pl.sum("seconds"))
    return Counter({(project, user): seconds for project, user, seconds in sums.rows()})


def test_the_export_agrees_with_sreport_in_every_form(slurm_pool, folder, history):
    # A cluster of its own, since an export has every job that was ever there.
    slurm = slurm_pool.lab

    def export(command=SACCT_COMMAND):
        slurm.run(["sh", "-c", command], env={"TZ": "Asia/Kolkata"})
        return folder.read(slurm.run(["cat", "jobs.txt"]).stdout, zone="Asia/Kolkata")

    def is_running():
        return slurm.run(["squeue", "-h", "-j", requeued, "-o%T"]).stdout.strip() == "RUNNING"

    def has_run_for(seconds):
        shown = slurm.run(["sacct", "-nXP", "-j", requeued, "-oElapsedRaw,State"]).stdout
        return "RUNNING" in shown and int(shown.split("|")[0]) >= seconds

    def is_settled():
        shown = slurm.run(["sacct", "-anXP", "-Snow-1hours", "-oEnd"]).stdout
        return "Unknown" not in shown and not slurm.run(["squeue", "-h"]).stdout

    for name, options in WAYS_TO_ASK.items():
        slurm.sbatch("alice", f"--job-name={name}", *options, script="srun sleep 2")
    requeued = slurm.sbatch("bob", "--job-name=again", "--gres=gpu:2")
    eventually(lambda: has_run_for(2), "the first run", timeout_s=60)
    slurm.run(["scontrol", "requeue", requeued])
    eventually(lambda: is_running() and has_run_for(1), "the second run", timeout_s=60)
    assert any("still running" in warning for warning in export().warnings)
    slurm.run(["scancel", requeued])
    eventually(is_settled, "all jobs to be recorded", timeout_s=60)

    files = export()
    held = dict(files.runs.select("workload", "gpus").rows())
    assert {name: held[name] for name in WAYS_TO_ASK} == dict.fromkeys(WAYS_TO_ASK, 8)
    assert files.runs.filter(workload="again")["lost_to"].to_list() == ["eviction", None]
    assert by_owner(files) == Counter(slurm.sreport_gpu_seconds())

    local_times = SACCT_COMMAND.removeprefix("SLURM_TIME_FORMAT=%s ")
    for other in (
        local_times,
        local_times.replace("--allocations", ""),
        SACCT_COMMAND.replace("--parsable2", "--parsable --delimiter=,"),
        SACCT_COMMAND.replace("--parsable2", "")
        .replace("TRES,JobName", "TRES%99,JobName%99")
        .replace("Account", "Account%40"),
        local_times.replace("--parsable2", "--json"),
    ):
        assert rows(export(other)) == rows(files), other

    slurm.run(["sh", "-c", SACCT_COMMAND_FOR_A_PLAN])
    runs = history.read(slurm.run(["cat", "jobs.txt"]).stdout).runs
    assert (runs.height, runs["job"].n_unique(), set(runs["nodes"])) == (6, 5, {1})
    assert runs.select("submit_ms", "priority").null_count().row(0) == (0, 0)
    assert_a_drain_is_read_as_a_fault(slurm, history)


def assert_a_drain_is_read_as_a_fault(slurm, history):
    def faults(command=EVENTS_COMMAND):
        slurm.run(["sh", "-c", command])
        return history.read(slurm.run(["cat", "events.txt"]).stdout).faults.filter(cause="xid 79 | bus")

    slurm.run(["scontrol", "update", "node=n1", "state=drain", "reason=xid 79 | bus"])
    eventually(lambda: faults().height, "the drain to be recorded", timeout_s=60)
    slurm.run(["scontrol", "update", "node=n1", "state=resume"])
    eventually(lambda: faults()["end_ms"].count(), "its end to be recorded", timeout_s=60)
    assert faults().select("node", "gpus").rows() == [("n1", 8)]
    fixed_width = EVENTS_COMMAND.replace("--parsable2", "").replace("TRES", "TRES%200")
    assert faults(fixed_width).rows() == faults().rows()
