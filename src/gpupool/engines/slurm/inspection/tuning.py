"""Settings of the whole cluster that gpupool works better with."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from gpupool.domain.clusters.finding import Finding
from gpupool.domain.clusters.slurm_names import BUILT_PROLOG
from gpupool.engines.slurm.inspection.survey import Survey
from gpupool.engines.slurm.inspection.wording import (
    RECONFIGURE,
    RESTART,
    RESTART_ALL,
    advice,
    extended,
    merged,
    ok,
    select_line,
    tres_line,
)

_SEVERAL_PROLOGS_KEY = "Prolog[0]"
_SMALL_CLUSTER_NODES = 64
_INTERVALS_S = {
    # Slurm's default, and the most to advise for a small cluster and for a large one.
    "sched_interval": (60, 1, 10),
    "bf_interval": (30, 1, 10),
    "batch_sched_delay": (3, 0, 1),
}
_LEAST_JOB_AGE_S = 60


def _limits(survey: Survey) -> Iterator[Finding]:
    key = "AccountingStorageEnforce"
    if survey.site.has(key, "limits"):
        yield ok("limits", "Slurm enforces limits.")
        return
    yield advice(
        "limits",
        "Slurm does not enforce limits, so a team can pass its own. Any limits that the site has set will "
        f"hold too. {RESTART}",
        [extended(survey.site, key, "associations", "qos", "limits")],
    )


def _gpu_types(survey: Survey) -> Iterator[Finding]:
    types = {name.lower() for node in survey.gpu_nodes for name in node.gpu_types if name}
    if untracked := sorted(types - survey.site.tracked_gpu_types):
        message = f"Slurm does not record {', '.join(untracked)} GPUs by type, so no limit can be by type."
        yield advice("GPU types", f"{message} {RESTART}", [tres_line(survey.site, untracked)])
    elif types:
        yield ok("GPU types", f"Slurm records {', '.join(sorted(types))} GPUs by type.")


def _prolog(survey: Survey) -> Iterator[Finding]:
    site, path = survey.site, survey.prolog_path
    cost = (
        "Without gpupool's prolog on every node, short jobs from plain sbatch are recorded without GPU ids."
    )
    if BUILT_PROLOG in site.prologs or any(fnmatchcase(path, pattern) for pattern in site.prologs):
        yield ok("prolog", "gpupool's prolog notes each job's GPUs.")
    elif not site.prologs:
        yield advice("prolog", f"{cost} {RECONFIGURE}", [f"Prolog={path}"])
    elif site.text(_SEVERAL_PROLOGS_KEY):
        lines = [f"Prolog={each}" for each in (*site.prologs, path)]
        yield advice("prolog", f"{cost} It runs beside the site's own. {RECONFIGURE}", lines)
    elif "*" in (own := site.prologs[0]):
        folder, pattern = posixpath.split(own)
        link = posixpath.join(folder, pattern.replace("*", "gpupool"))
        message = f"{cost} Unless it is already among {own}, run this on every node. No restart is needed."
        yield advice("prolog", message, [shlex.join(["ln", "-s", path, link])], file=None)
    else:
        message = (
            f"{cost} Unless the site's own calls it already, add this near its top. No restart is needed."
        )
        # A prolog that fails drains its node.
        yield advice("prolog", message, [f"{shlex.quote(path)} || true"], file=own)
    if not site.has("PrologFlags", "Alloc"):
        message = f"The prolog is skipped on a job's nodes until a step starts there. {RECONFIGURE}"
        yield advice("prolog flags", message, [extended(site, "PrologFlags", "Alloc")])


def _memory(survey: Survey) -> Iterator[Finding]:
    site, nodes = survey.site, survey.nodes
    by_partition = [_sets_memory(partition) for partition in survey.gpu_partitions] or [False]
    has_default = site.number("DefMemPerCPU") or site.number("DefMemPerNode") or all(by_partition)
    if site.consumes_memory and has_default:
        yield ok("memory", "Slurm hands out memory, with a default for jobs that name none.")
        return
    if site.consumes_memory:
        message, lines = (
            "A job that names no memory takes all of a node's, and leaves its other GPUs idle.",
            [],
        )
    else:
        message = "Slurm does not hand out memory, so other jobs can use up a guarantee's."
        lines = [select_line(site, with_memory=True)]
    per_cpu = min((node.memory_mib // max(node.cpus, 1) for node in nodes), default=0)
    if not per_cpu:
        yield advice("memory", f"{message} First set RealMemory on every NodeName line, and inspect again.")
        return
    default = [] if has_default else [f"DefMemPerCPU={per_cpu}"]
    yield advice("memory", f"{message} {RESTART if lines else RECONFIGURE}", [*lines, *default])


def _sets_memory(partition: Mapping[str, str]) -> bool:
    has_amount = any(partition.get(key, "").isdigit() for key in ("DefMemPerCPU", "DefMemPerNode"))
    return has_amount or "DefMemPerGPU" in partition.get("JobDefaults", "")


def _confinement(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    if site.confines_devices:
        yield ok("isolation", "Jobs can open only their own GPUs.")
        return
    message = f"A job can open GPUs that it was not given, so guarantees are only advisory. {RESTART_ALL}"
    if "cgroup" not in site.text("TaskPlugin"):
        present = (f"task/{word.removeprefix('task/')}" for word in site.words("TaskPlugin"))
        plugins = merged("TaskPlugin", (word for word in present if word != "task/none"), "task/cgroup")
        lines = [plugins, "ProctrackType=proctrack/cgroup"]
        yield advice("isolation", f"{message} Do this while the nodes are idle.", lines)
        message = "That also needs this."
    lines = [] if site.is_on("ConstrainDevices") else ["ConstrainDevices=yes"]
    if site.text("CgroupPlugin") == "disabled":
        lines.append("CgroupPlugin=autodetect")
    if lines:
        yield advice("isolation", message, lines, file="cgroup.conf")


def _intervals(survey: Survey) -> Iterator[Finding]:
    is_small = len({node.name for node in survey.nodes}) <= _SMALL_CLUSTER_NODES
    shorter = []
    for name, (default, small, large) in _INTERVALS_S.items():
        present, most = (
            survey.site.option("SchedulerParameters", name) or str(default),
            small if is_small else large,
        )
        if present.isdigit() and int(present) > most:
            shorter.append(f"{name}={most}")
    if not shorter:
        yield ok("scheduler", "The scheduler runs often.")
        return
    yield advice(
        "scheduler",
        "Work that is queued behind a blocked job waits for the scheduler's next passes, by default for up "
        f"to a minute. Shorter intervals cost slurmctld more CPU time. {RECONFIGURE}",
        [extended(survey.site, "SchedulerParameters", *shorter)],
    )


def _job_records(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    if not site.is_on("JobRequeue"):
        message = "Jobs from plain sbatch cannot be requeued unless they ask, so evicting one ends it."
        yield advice("requeueing", f"{message} {RECONFIGURE}", ["JobRequeue=1"])
    if 0 < (age := site.number("MinJobAge")) < _LEAST_JOB_AGE_S:
        message = f"Slurm forgets a job {age} s after it ends, which may be before gpupool can requeue it."
        yield advice("finished jobs", f"{message} {RECONFIGURE}", ["MinJobAge=300"])


def _rights(survey: Survey) -> Iterator[Finding]:
    user = survey.user
    if survey.is_administrator:
        yield ok("rights", f"{user} is a Slurm administrator.")
        return
    grant = f"add user {user} Account=root" if survey.admin_level is None else f"modify user {user} set"
    yield advice(
        "rights",
        f"{user} is no Slurm administrator, and so can watch the cluster but not manage it. "
        "Manage it as root, or have an administrator run this.",
        [f"sacctmgr {grant} AdminLevel=Administrator"],
        file=None,
    )
    if hidden := survey.site.text("PrivateData"):
        message = f"PrivateData={hidden} hides part of the cluster from {user}, so status and usage may be "
        yield advice("private data", f"{message}incomplete. A Slurm administrator sees everything.")


CHECKS = (_limits, _gpu_types, _prolog, _memory, _confinement, _intervals, _job_records, _rights)
