"""The Unix users that a cluster has, and their uids."""

import itertools
import re
from collections.abc import Iterator

from gpupool.cluster.keeper.roster import Roster
from gpupool.cluster.places import ADMIN, SERVICE_USER, TESTER
from gpupool.cluster.wishes import Wish
from gpupool.domain.errors import Conflict, InvalidInput
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.cluster_parts import UNIX_NAME
from gpupool.domain.specs.pool import PoolSpec

_FIRST_UID = 20_001
_SYSTEM_USERS = {"root", "slurm", "munge", "mysql", "haproxy", "nobody", SERVICE_USER, ADMIN}


def unix_users(spec: ClusterSpec, policy: dict[str, object] | None) -> list[str]:
    pool = PoolSpec.model_validate(policy or {})
    named = [one.unix_user for one in pool.users.values()] + [one.run_as for one in pool.guarantees.values()]
    names = list(dict.fromkeys([TESTER, *spec.users, *filter(None, [*named, pool.health.tests.run_as])]))
    for name in names:
        if name in _SYSTEM_USERS or not re.fullmatch(UNIX_NAME, name):
            raise InvalidInput(f"work cannot run as '{name}'. Name an ordinary Unix user", ("users", name))
    return names


def give_uids(roster: Roster, wish: Wish, spec: ClusterSpec) -> Iterator[str]:
    names = unix_users(spec, roster.policy)
    asked = wish.uids | {name: one.uid for name, one in spec.users.items() if one.uid}
    for name in names:
        if roster.uids.get(name, uid := asked.get(name)) != uid and uid is not None:
            raise Conflict(f"{name} has uid {roster.uids[name]} in the cluster, not {uid}", ("users", name))
    for name, uid in roster.uids.items():
        if other := next((other for other in names if other != name and asked.get(other) == uid), None):
            raise Conflict(f"uid {uid} is {name}'s in the cluster. Give {other} another", ("users", other))
    taken = {*roster.uids.values(), *asked.values()}
    free = (uid for uid in itertools.count(_FIRST_UID) if uid not in taken)
    new = {name: asked.get(name) or next(free) for name in names if name not in roster.uids}
    roster.uids |= new
    if named := [f"{name} (uid {uid})" for name, uid in new.items() if name not in wish.uids]:
        yield f"add users {', '.join(named)}"
