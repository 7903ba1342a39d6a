"""What `cluster join` says of a cluster: the rules on text, and its lines on real Slurm."""

from dataclasses import replace

import pytest

from gpupool.engines.slurm.commands import DirectCommands
from gpupool.engines.slurm.inspection import inspect, judge
from gpupool.engines.slurm.inspection.survey import Survey, parse_nodes, parse_partitions
from gpupool.engines.slurm.observing.site import parse_site, read_site
from tests.support.slurm.config import Node
from tests.support.slurm.lab import slurm_lab

PROLOG = "/opt/gpupool/prolog"
GOOD = {
    "ClusterName": "lab",
    "SLURM_VERSION": "24.11.5",
    "AccountingStorageEnforce": "associations,limits,qos",
    "AccountingStorageTRES": "cpu,mem,energy,gres/gpu,gres/gpu:h100",
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "DefMemPerCPU": "100",
    "GresTypes": "gpu",
    "JobRequeue": "1",
    "KillWait": "30 sec",
    "MinJobAge": "300 sec",
    "PriorityType": "priority/multifactor",
    "PriorityWeightQOS": "1000",
    "Prolog": PROLOG,
    "PrologFlags": "Alloc",
    "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CORE_MEMORY",
    "TaskPlugin": "task/cgroup",
    "ConstrainDevices": "yes",
}


def survey(settings=None, partition=""):
    config = "\n".join(f"{key:<24}= {value}" for key, value in (GOOD | (settings or {})).items())
    nodes = parse_nodes("n1|main|32|64000|gpu:h100:8(S:0-1)\nn1|urgent|32|64000|gpu:h100:8(S:0-1)\n")
    partitions = parse_partitions(f"PartitionName=main {partition}\nPartitionName=urgent PriorityTier=9\n")
    return Survey(parse_site(config), PROLOG, "root", nodes, partitions)


def faults(findings):
    return [finding for finding in findings if finding.level != "ok"]


def test_a_good_cluster_has_no_faults():
    assert faults(judge(survey())) == []
    site = survey().site
    assert (site.cluster, site.release, site.number("KillWait")) == ("lab", (24, 11), 30)
    assert site.tracked_gpu_types == {"h100"}


@pytest.mark.parametrize(
    ("settings", "level", "lines"),
    [
        ({"SLURM_VERSION": "21.08.8"}, "missing", []),
        ({"GresTypes": "nic"}, "missing", ["GresTypes=nic,gpu"]),
        (
            {"SelectType": "select/linear", "SelectTypeParameters": "CR_MEMORY"},
            "missing",
            ["SelectType=select/cons_tres", "SelectTypeParameters=CR_Core_Memory"],
        ),
        (
            {"AccountingStorageType": "(null)", "SlurmctldHost[0]": "head(10.0.0.1)"},
            "missing",
            ["AccountingStorageType=accounting_storage/slurmdbd", "AccountingStorageHost=head"],
        ),
        (
            {"AccountingStorageTRES": "cpu,license/x,gres/gpu:h100"},
            "missing",
            ["AccountingStorageTRES=license/x,gres/gpu:h100,gres/gpu"],
        ),
        (
            {"AccountingStorageEnforce": "associations,limits,safe"},
            "missing",
            ["AccountingStorageEnforce=associations,limits,safe,qos"],
        ),
        ({"PriorityWeightQOS": "0", "PriorityWeightAge": "5000"}, "missing", ["PriorityWeightQOS=500000"]),
        (
            {"SelectTypeParameters": "CR_CPU,CR_LLN", "DefMemPerCPU": "0"},
            "advice",
            ["SelectTypeParameters=CR_CPU_Memory,CR_LLN", "DefMemPerCPU=2000"],
        ),
        (
            {"SchedulerParameters": "bf_continue,bf_interval=-1,sched_interval=30"},
            "advice",
            ["SchedulerParameters=bf_continue,bf_interval=-1,sched_interval=1,batch_sched_delay=0"],
        ),
        (
            {"TaskPlugin": "affinity"},
            "advice",
            ["TaskPlugin=task/affinity,task/cgroup", "ProctrackType=proctrack/cgroup"],
        ),
        ({"PrologFlags": "NoHold"}, "advice", ["PrologFlags=NoHold,Alloc"]),
        ({"JobRequeue": "0"}, "advice", ["JobRequeue=1"]),
        ({"MinJobAge": "2 sec"}, "advice", ["MinJobAge=300"]),
    ],
)
def test_lines_keep_what_the_site_has(settings, level, lines):
    assert [(each.level, each.lines) for each in faults(judge(survey(settings)))] == [(level, lines)]


@pytest.mark.parametrize(
    ("settings", "file", "lines"),
    [
        ({"Prolog": "(null)"}, "slurm.conf", [f"Prolog={PROLOG}"]),
        ({"Prolog": "/etc/own"}, "/etc/own", [f"{PROLOG} || true"]),
        ({"Prolog": "/etc/prolog.d/*.sh"}, None, [f"ln -s {PROLOG} /etc/prolog.d/gpupool.sh"]),
        (
            {"Prolog": "(null)", "Prolog[0]": "/etc/own"},
            "slurm.conf",
            ["Prolog=/etc/own", f"Prolog={PROLOG}"],
        ),
    ],
)
def test_the_sites_prolog_is_kept(settings, file, lines):
    assert [(each.file, each.lines) for each in faults(judge(survey(settings)))] == [(file, lines)]


@pytest.mark.parametrize(
    ("settings", "partition", "setting"),
    [
        ({}, "OverSubscribe=FORCE:4", "OverSubscribe=NO"),
        ({}, "AllowAccounts=ml", "AllowAccounts=ml,gpupool"),
        ({}, "DenyQos=scavenge,gpupool-low", "DenyQos=scavenge"),
        ({"PreemptType": "preempt/partition_prio"}, "PriorityTier=1 PreemptMode=CANCEL", "PreemptMode=OFF"),
    ],
)
def test_a_partition_that_works_against_the_pool(settings, partition, setting):
    (finding,) = faults(judge(survey(settings, partition)))
    assert finding.lines == [f"PartitionName=main {setting}"]


def test_a_qos_that_could_take_a_holder():
    preempts = {"urgent": ["low", "gpupool-guarantee"]}
    found = faults(judge(replace(survey({"PreemptType": "preempt/qos"}), preempts=preempts)))
    assert [each.lines for each in found] == [
        ["sacctmgr modify qos urgent set Preempt-=gpupool-guarantee"],
        [],
    ]


def test_a_user_without_rights_learns_what_is_hidden():
    found = faults(judge(replace(survey({"PrivateData": "jobs"}), user="ana", admin_level="None")))
    assert [each.subject for each in found] == ["rights", "private data"]
    assert found[0].lines == ["sacctmgr modify user ana set AdminLevel=Administrator"]


def test_a_bare_cluster_with_the_printed_lines_lacks_nothing(slurm):
    kept = ("AuthInfo", "KillWait", "Mail", "Mpi", "Proctrack", "Return", "Slurm", "State", "Task", "Cluster")
    kept += ("PluginDir", "GresTypes", "NodeName", "PartitionName")
    with slurm_lab(slurm.version, nodes=[Node("n1")]) as lab, lab.entered():

        def restart_with(lines):
            lab.stop("slurmctld")
            lab.stop_node("n1")
            lab.conf.write_text("\n".join(lines) + "\n")
            lab.start("slurmctld")
            lab.start_node("n1")

        bare = [line for line in lab.conf.read_text().splitlines() if line.startswith(kept)]
        bare += ["SelectType=select/linear", "PriorityType=priority/basic", "Prolog=/bin/true"]
        restart_with(bare)
        found = inspect(DirectCommands(), "/usr/bin/env")
        assert {each.subject for each in found if each.level == "missing"} == {
            "GPU scheduling",
            "accounting",
            "GPU accounting",
            "priorities",
            "enforcement",
        }

        # The lab has no cgroups to give.
        applied = [each for each in found if each.file == "slurm.conf" and each.subject != "isolation"]
        for finding in applied:
            keys = tuple(line.partition("=")[0] + "=" for line in finding.lines)
            bare = [line for line in bare if not line.startswith(keys)] + finding.lines
        restart_with(bare)
        left = {each.subject for each in faults(inspect(DirectCommands(), "/usr/bin/env"))}
        assert left == ({"isolation", "prolog"} if lab.version == "22.05" else {"isolation"})
        assert read_site(DirectCommands()).tracked_gpu_types == {"h100"}
        lab.reset()
        lab.run(["srun", "--gres=gpu:1", "--immediate=20", "true"], "alice")
