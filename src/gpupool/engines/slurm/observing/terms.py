"""The site's own terms: what its partitions allow, what its nodes keep back, and its coming reservations."""

import grp
import math
import os
import pwd
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from gpupool.domain.clusters import slurm_names
from gpupool.domain.units import MINUTE_MS
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.notation import (
    expand_hosts,
    parse_minutes,
    parse_settings,
    parse_time_ms,
    whole_number,
)
from gpupool.engines.slurm.observing.queue import Job

# All that follows from the terms is worked out again when they change, so time moves them in steps.
_STEP_MINUTES = 5
_PARTITION_KEYS = (
    "PartitionName|PriorityTier|State|MaxTime|DefaultTime|MaxNodes|(Allow|Deny)(Groups|Accounts|Qos)"
)


@dataclass(frozen=True)
class Terms:
    partitions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    usable: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """CPUs and MiB of memory, less what CoreSpecCount and MemSpecLimit keep for the system."""
    reserved_in_minutes: Mapping[str, int] = field(default_factory=dict)
    """By node. Slurm starts no job there whose time limit reaches further."""

    def tier(self, partition: str) -> int:
        return whole_number(self.partitions.get(partition, {}).get("PriorityTier", "1"))

    def contested(self, jobs: Iterable[Job]) -> frozenset[str]:
        """The partitions above the lowest tier in which jobs wait for room."""
        lowest = min(map(self.tier, self.partitions), default=0)
        above = frozenset(name for name in self.partitions if self.tier(name) > lowest)
        named = {job.partitions for job in jobs if job.needs_only_room(False)} if above else ()
        return above.intersection(",".join(named).split(","))

    def max_minutes(self, partition: str) -> float:
        return parse_minutes(self.partitions.get(partition, {}).get("MaxTime", "")) or math.inf

    def minutes_of(self, job: Job, partition: str) -> float:
        default = parse_minutes(self.partitions.get(partition, {}).get("DefaultTime", ""))
        return parse_minutes(job.time_limit) or default or self.max_minutes(partition)

    def admits(self, partition: str, job: Job, nodes: int) -> bool:
        """In all but its time limit. A job that names several partitions is refused by none of them."""
        terms = self.partitions.get(partition, {})

        def allows(what: str, own: set[str]) -> bool:
            allowed, denied = terms.get(f"Allow{what}", "ALL"), terms.get(f"Deny{what}", "")
            return (allowed == "ALL" or bool(own & set(allowed.split(",")))) and not own & set(
                denied.split(",")
            )

        most_nodes = terms.get("MaxNodes", "")
        # A site's account may be allowed through its parents, which are not known here.
        is_ours = job.account.startswith((slurm_names.PREFIX, slurm_names.TEST_ACCOUNT))
        names_ours = slurm_names.ROOT_ACCOUNT in terms.get("AllowAccounts", "")
        return (
            terms.get("State", "UP") == "UP"
            and (not most_nodes.isdigit() or nodes <= int(most_nodes))
            and allows("Qos", {job.qos})
            and (terms.get("AllowGroups", "ALL") == "ALL" or allows("Groups", set(_groups_of(job.user))))
            and (not is_ours or names_ours or allows("Accounts", {job.account}))
        )


def read_terms(commands: Commands, now_ms: int) -> Terms:
    def shown(*what: str) -> list[dict[str, str]]:
        return list(map(parse_settings, commands.run("scontrol", "--oneliner", "show", *what).splitlines()))

    partitions = {
        one["PartitionName"]: {key: value for key, value in one.items() if re.fullmatch(_PARTITION_KEYS, key)}
        for one in shown("partition", "--all")
        if "PartitionName" in one
    }
    usable = {
        one["NodeName"]: (
            whole_number(one["CPUEfctv"]),
            whole_number(one["RealMemory"]) - whole_number(one.get("MemSpecLimit", "0")),
        )
        for one in shown("node", "--all")
        if one.keys() >= {"NodeName", "CPUEfctv", "RealMemory"}
    }
    upcoming: dict[str, int] = {}
    for one in shown("reservation"):
        wait_ms = (parse_time_ms(one.get("StartTime", "")) or 0) - now_ms
        if wait_ms > 0 and not one.get("ReservationName", "").startswith(slurm_names.RESERVATION_PREFIXES):
            minutes = wait_ms // MINUTE_MS // _STEP_MINUTES * _STEP_MINUTES
            upcoming |= {
                node: min(minutes, upcoming.get(node, minutes)) for node in expand_hosts(one.get("Nodes", ""))
            }
    _groups_of.cache_clear()
    return Terms(partitions, usable, upcoming)


@lru_cache(maxsize=4096)
def _groups_of(user: str) -> tuple[str, ...]:
    try:
        return tuple(grp.getgrgid(gid).gr_name for gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid))
    except KeyError:
        return ()
