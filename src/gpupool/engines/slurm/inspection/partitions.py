"""Partitions and preemption rules of the site's that would work against the pool."""

from collections.abc import Iterator, Mapping, Sequence

from gpupool.domain.clusters.finding import Finding
from gpupool.domain.clusters.slurm_names import PREFIX, ROOT_ACCOUNT
from gpupool.engines.slurm.accounts.ranks import QOS_NAMES
from gpupool.engines.slurm.inspection.survey import Survey
from gpupool.engines.slurm.inspection.wording import RECONFIGURE, advice, merged, ok

_SUBACCOUNTS_COUNT_SINCE = (23, 2)


def _preemption(survey: Survey) -> Iterator[Finding]:
    findings = [*_by_qos(survey), *_by_partition(survey)]
    if survey.site.has("PreemptMode", "GANG"):
        findings.append(
            advice("preemption", "With PreemptMode=GANG, Slurm may suspend jobs in turns, a guarantee's too.")
        )
    yield from findings or [ok("preemption", "The site's own rules preempt nothing.")]


def _by_qos(survey: Survey) -> Iterator[Finding]:
    if not survey.site.text("PreemptType").endswith("qos"):
        return
    own = {name: victims for name, victims in survey.preempts.items() if name not in QOS_NAMES}
    for name, victims in own.items():
        if ours := ",".join(victim for victim in victims if victim in QOS_NAMES):
            message = f"QOS {name} may preempt {ours}, whatever the pool's policy and guarantees say."
            yield advice(
                "preemption", message, [f"sacctmgr modify qos {name} set Preempt-={ours}"], file=None
            )
    if own:
        yield advice(
            "preemption",
            f"Slurm preempts for QOS {', '.join(own)} by itself. It chooses those victims without regard to "
            "their GPUs or checkpoints, and may act at the same time as gpupool.",
        )


def _by_partition(survey: Survey) -> Iterator[Finding]:
    if not survey.site.text("PreemptType").endswith("partition_prio"):
        return
    tiers = {each["PartitionName"]: int(each.get("PriorityTier", 1)) for each in survey.partitions}
    for partition in survey.gpu_partitions:
        name = partition["PartitionName"]
        nodes = {node.name for node in survey.gpu_nodes if node.partition == name}
        sharing = {node.partition for node in survey.nodes if node.name in nodes}
        above = sorted(other for other in sharing if tiers.get(other, 0) > tiers[name])
        if above and partition.get("PreemptMode") != "OFF":
            cost = f"can be preempted from {', '.join(above)}, which would take a guarantee's GPUs"
            yield _on_its_line("preemption", partition, cost, "PreemptMode=OFF")


def _sharing(survey: Survey) -> Iterator[Finding]:
    for partition in survey.gpu_partitions:
        sharing = partition.get("OverSubscribe", "NO")
        if sharing == "EXCLUSIVE":
            cost = "gives each job whole nodes, so each block of a guarantee would take one"
        elif sharing.startswith(("YES", "FORCE")) and not sharing.endswith(":1"):
            cost = "lets jobs share CPUs, a guarantee's too"
        else:
            continue
        yield _on_its_line("oversubscription", partition, cost, "OverSubscribe=NO")


def _access(survey: Survey) -> Iterator[Finding]:
    accounts = [ROOT_ACCOUNT, *(name for name in survey.accounts if name.startswith(PREFIX))]
    inherits = survey.site.release >= _SUBACCOUNTS_COUNT_SINCE
    each_one = f" This Slurm needs each of the {PREFIX}* accounts listed, so inspect again once they exist."
    for partition in survey.gpu_partitions:
        if setting := _opened(partition, "Qos", QOS_NAMES, QOS_NAMES):
            yield _on_its_line("access", partition, "shuts out gpupool's QOS, and so its work", setting)
        if setting := _opened(partition, "Accounts", accounts[:1] if inherits else accounts, accounts):
            note = each_one if setting.startswith("Allow") and not inherits else ""
            cost = "shuts out gpupool's accounts, and so its work"
            yield _on_its_line("access", partition, cost, setting, note)


def _opened(
    partition: Mapping[str, str], kind: str, needed: Sequence[str], ours: Sequence[str]
) -> str | None:
    """The setting that lets ours in, if they are shut out. Slurm heeds a Deny list only without an Allow."""
    if (allowed := partition.get(f"Allow{kind}", "ALL")) != "ALL":
        present = allowed.split(",")
        return None if set(needed) <= set(present) else merged(f"Allow{kind}", present, *needed)
    denied = partition.get(f"Deny{kind}", "").split(",")
    others = [name for name in denied if name not in ours]
    if others == denied:
        return None
    return merged(f"Deny{kind}", others) if others else f'Deny{kind}=""'


def _on_its_line(
    subject: str, partition: Mapping[str, str], cost: str, setting: str, note: str = ""
) -> Finding:
    name = partition["PartitionName"]
    return advice(
        subject,
        f"Partition {name} {cost}. Change this on its line, and keep the rest of it. {RECONFIGURE}{note}",
        [f"PartitionName={name} {setting}"],
    )


CHECKS = (_preemption, _sharing, _access)
