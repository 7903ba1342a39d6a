"""Slurm's notation, and the output of its commands."""

import re
from collections import defaultdict

from gpupool.agent.telemetry.numbering import parse_gres_conf
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.engines.slurm import notation
from gpupool.engines.slurm.accounts.database import read_database
from gpupool.engines.slurm.accounts.settings import ASSOCIATION_KEYS, QOS_KEYS
from gpupool.engines.slurm.inspection import survey
from gpupool.engines.slurm.observing import history, inventory, queue
from gpupool.engines.slurm.observing.holdings import parse_placements
from gpupool.engines.slurm.observing.site import read_site
from gpupool.engines.slurm.observing.terms import Terms, read_terms
from gpupool.engines.slurm.steering.reservations import read_reservations
from tests.fuzz.target import target, text

_NOW_MS = 1_772_400_000_000


class _Answering:
    """Every command prints the input. `¦` stands for a separator that was asked for, and `¶` for a second."""

    def __init__(self, data):
        self._output = text(data)
        notation.expand_hosts.cache_clear()

    def run(self, program, *arguments, **options):
        output = self._output
        separators = dict.fromkeys(re.findall("~[0-9a-f]+~", " ".join(arguments)))
        for mark, separator in zip("¦¶", separators, strict=False):
            output = output.replace(mark, separator)
        if program == "sacctmgr" and "event" in arguments:
            return "".join(line for line in output.splitlines(keepends=True) if "|" in line)
        return output.rpartition("--\n")[2] if program == "sacct" else output


@target(["n[01-03,7],rack[1-2]n[1-4],head", "0-2,5"])
def slurm_hosts(data):
    notation.expand_hosts.cache_clear()
    notation.expand_hosts(text(data))
    notation.expand_numbers(text(data))


@target(["cpu=4,mem=1.5G,gres/gpu=2K,gres/gpu:h100=2", "gpu:h100:8(S:0-1),nic:1", "1-02:03:04", "1772400000"])
def slurm_amounts(data):
    for parse in (notation.parse_tres.__wrapped__, notation.parse_gres.__wrapped__, notation.parse_mib):
        parse(text(data))
    notation.parse_minutes(text(data))
    notation.parse_time_ms(text(data))


@target(
    [
        "ClusterName = lab\nSLURM_VERSION = 24.11.5\nKillWait = 30 sec\nProlog[0] = /a\n"
        "AccountingStorageTRES = gres/gpu\n"
    ]
)
def slurm_config(data):
    site = read_site(_Answering(data))
    return site.release, site.number("KillWait"), site.prologs, site.tracked_gpu_types


@target(
    [
        "PartitionName=main PriorityTier=2 State=UP MaxTime=1-00:00:00 MaxNodes=4\n"
        "NodeName=n1 CPUEfctv=8 RealMemory=1024 MemSpecLimit=24\n"
        "ReservationName=care StartTime=1772409000 EndTime=1772419000 Nodes=n[1-2] State=INACTIVE\n"
    ]
)
def slurm_terms(data):
    terms = read_terms(_Answering(data), _NOW_MS)
    read_reservations(_Answering(data))
    survey.parse_partitions(text(data))
    return terms.tier("main"), terms.max_minutes("main")


@target(["n1¦main¦mixed+drain¦8¦1¦1024¦gpu:h100:4(S:0)¦gpu:h100:2(IDX:0-1)¦n1¦xid¦6818¦\n"])
def slurm_nodes(data):
    rows = inventory.read_node_rows(_Answering(data))
    inventory.take_inventory(rows, Stewardship(), {}, None, Terms())
    return [row.used_gpus for row in rows]


@target(["n1|main|8+|1024|gpu:h100:4(S:0)\n"])
def slurm_survey(data):
    survey.parse_nodes(text(data))


_JOB = queue.Job._make(
    defaultdict(str, id="7", state="R", start_time="1772400000", node_list="n[1-2]", name="a b")[field]
    for field in queue.Job._fields
)


@target(["¦".join(_JOB) + "¶\n"])
def slurm_queue(data):
    queue.read_jobs(_Answering(data))
    queue.read_exclusions(_Answering(data), ["7"])


@target(
    [
        "JobId=7 JobName=a b\n   StartTime=1772400000 EndTime=Unknown\n   Socks/Node=* CoreSpec=*\n"
        "   JOB_GRES=gpu:h100:4\n     Nodes=n[1-2] CPU_IDs=0-3,8 Mem=512 GRES=gpu:h100:2(IDX:0,2)\n"
    ]
)
def slurm_job_details(data):
    notation.expand_hosts.cache_clear()
    parse_placements(text(data), _JOB, {"n1": 4, "n2": 4})


@target(
    [
        "n1|1772400000|Unknown|DOWN*|\n--\n"
        ""
        "7¦1772400000¦1772400010¦1772400090¦COMPLETED¦ana¦llm¦n[1-2]¦gres/gpu=4,gres/gpu:a100_1g.5gb=1¦normal¦a¦\n"
    ]
)
def slurm_history(data):
    history.read_history(_Answering(data), _NOW_MS, _NOW_MS + 100_000, lambda *_: None)


_ROWS = ("root|lab|||", ASSOCIATION_KEYS), ("gpupool|lab|ana||root", ASSOCIATION_KEYS), ("normal", QOS_KEYS)


@target(["".join(f"{start}|{'gres/gpu=8,cpu=2|' * len(keys)}a | text\n" for start, keys in _ROWS)])
def slurm_accounts(data):
    read_database(_Answering(data), "lab")


@target(["AutoDetect=nvml # all\nNodeName=n[1-4] Name=gpu \\\n File=/dev/nvidia[0-3] Links=0,-1\n"])
def gres_conf(data):
    notation.expand_hosts.cache_clear()
    parse_gres_conf(text(data), "n1")
