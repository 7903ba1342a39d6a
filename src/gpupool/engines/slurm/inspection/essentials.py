"""What gpupool cannot manage a cluster without."""

from collections.abc import Iterator

from gpupool.domain.clusters.finding import Finding
from gpupool.engines.slurm.inspection.survey import Survey
from gpupool.engines.slurm.inspection.wording import (
    RESTART,
    RESTART_ALL,
    advice,
    extended,
    missing,
    ok,
    select_line,
    tres_line,
)

_OLDEST, _NEWEST = (22, 5), (25, 11)
_OTHER_WEIGHTS = ("Age", "Assoc", "FairShare", "JobSize", "Partition")
# A job's priority is 32 bits wide, and the sum of all its factors.
_HEAVIEST = 2**31


def _version(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    if site.release < _OLDEST:
        yield missing("version", f"Slurm {site.version} is too old. Upgrade to 22.05 or later.")
    elif site.release > _NEWEST:
        yield advice("version", f"Slurm {site.version} is newer than 25.11, the last that gpupool knows.")
    else:
        yield ok("version", f"Slurm {site.version} is supported.")


def _selection(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    plugin = site.text("SelectType")
    if plugin.endswith("cons_tres"):
        yield ok("GPU scheduling", "Slurm hands out single GPUs.")
        return
    loss = "" if plugin.endswith("cons_res") else " This change loses every running and waiting job."
    yield missing(
        "GPU scheduling",
        f"With {plugin}, Slurm cannot place work by its GPUs. {RESTART_ALL}{loss}",
        ["SelectType=select/cons_tres", select_line(site, with_memory=site.consumes_memory)],
    )


def _gpus(survey: Survey) -> Iterator[Finding]:
    is_declared = survey.site.has("GresTypes", "gpu")
    if is_declared and survey.gpu_nodes:
        yield ok("GPUs", f"Nodes with GPUs: {len({node.name for node in survey.gpu_nodes})}.")
        return
    on_nodes = (
        "Add Gres=gpu:TYPE:COUNT to each GPU node's NodeName line, and describe its devices in gres.conf, "
        "where AutoDetect=nvml finds NVIDIA's."
    )
    how = RESTART_ALL if survey.gpu_nodes else f"{on_nodes} {RESTART_ALL}"
    yield missing(
        "GPUs",
        f"Slurm knows of no GPUs, so the pool would be empty. {how}",
        [] if is_declared else [extended(survey.site, "GresTypes", "gpu")],
    )


def _database(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    cost = "Without it there is no usage, and no accounts or QOS to hold the policy."
    if not site.has_database:
        host = site.text("AccountingStorageHost")
        if host in ("", "localhost"):
            host = site.text("SlurmctldHost[0]").partition("(")[0] or "localhost"
        yield missing(
            "accounting",
            f"The cluster does not use slurmdbd. {cost} Start slurmdbd on {host}, with MariaDB or MySQL. "
            f"{RESTART}",
            ["AccountingStorageType=accounting_storage/slurmdbd", f"AccountingStorageHost={host}"],
        )
    elif survey.database_error:
        yield missing("accounting", f"{survey.database_error}. {cost} Start it, and inspect again.")
    else:
        yield ok("accounting", "slurmdbd answers.")


def _tracking(survey: Survey) -> Iterator[Finding]:
    if survey.site.tracks_gpus:
        yield ok("GPU accounting", "Slurm records each job's GPUs.")
        return
    yield missing(
        "GPU accounting",
        "Slurm does not record jobs' GPUs, so usage cannot be counted and limits cannot be set. "
        f"Jobs from before the change stay without. {RESTART}",
        [tres_line(survey.site)],
    )


def _priorities(survey: Survey) -> Iterator[Finding]:
    site = survey.site
    weight = site.number("PriorityWeightQOS")
    by_tres = (word.partition("=")[2] for word in site.words("PriorityWeightTRES"))
    others = sum(site.number(f"PriorityWeight{name}") for name in _OTHER_WEIGHTS)
    others += sum(int(each) for each in by_tres if each.isdigit())
    # Neighbouring QOS may be only a hundredth of the weight apart.
    enough = min(max(100 * others, 100_000), _HEAVIEST)
    lines = [] if weight and site.has_multifactor else [f"PriorityWeightQOS={enough}"]
    if not site.has_multifactor:
        lines.insert(0, "PriorityType=priority/multifactor")
    if lines:
        message = "A job's QOS has no effect on its place in the queue, so priorities would mean nothing."
        yield missing("priorities", f"{message} The site's own QOS will count too. {RESTART}", lines)
    elif weight < min(others, _HEAVIEST):
        message = f"The QOS weighs {weight} and the other factors {others}, so low work can pass high work."
        yield advice("priorities", f"{message} {RESTART}", [f"PriorityWeightQOS={enough}"])
    else:
        yield ok("priorities", "A job's QOS counts towards its place in the queue.")


def _enforcement(survey: Survey) -> Iterator[Finding]:
    site, key = survey.site, "AccountingStorageEnforce"
    if site.has(key, "qos"):
        yield ok("enforcement", "Users can take only their own accounts and QOS.")
        return
    first = (
        " First give every user an account (`sacctmgr add user NAME Account=ACCOUNT`): those without one can "
        "no longer submit, and their jobs may be cancelled."
    )
    yield missing(
        "enforcement",
        "Anybody could submit in any QOS, also that of the guarantees."
        f"{'' if site.has(key, 'associations') else first} {RESTART}",
        [extended(site, key, "associations", "qos")],
    )


CHECKS = (_version, _selection, _gpus, _database, _tracking, _priorities, _enforcement)
