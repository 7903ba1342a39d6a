"""Taking over a cluster's policy, and giving it back."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpupool.control import policy_change
from gpupool.control.clusters.bookkeeper import Bookkeeper, charter_of
from gpupool.control.pool import Pool
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import Conflict, InvalidInput, did_you_mean
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import count_of
from gpupool.domain.views.pool import ClusterChange
from gpupool.engines.protocol import Cluster

_ACCOUNTS_TIMEOUT_S = 90.0
_LEAVE_ATTEMPTS = 5
_LEAVE_PAUSE_S = 1.0


def manage(
    pool: Pool, cluster: Cluster, books: Bookkeeper, user: str, partitions: Sequence[str], dry_run: bool
) -> ClusterChange:
    if missing := [finding.subject for finding in cluster.inspect() if finding.level == "missing"]:
        raise Conflict(
            f"the cluster cannot be managed until this is put right: {', '.join(missing)}. "
            "`gpupool cluster join` shows the lines to add"
        )
    wanted = Stewardship("managing", tuple(sorted(set(partitions))))
    names = _nodes_of(cluster, wanted)
    with pool.reading():
        spec, charter, before = pool.spec, charter_of(pool), pool.stewardship
        policy_change.check_fits(
            spec, spec.engine, [pool.nodes[name] for name in names if name in pool.nodes]
        )
    cluster.check_names(spec)
    changes = [*_own_changes(spec, before, wanted, len(names)), *cluster.changes_for(charter)]
    if not dry_run:
        with pool.changing():
            if not pool.stewardship.manages:
                policy_change.put_in_force(pool, _observing(pool.spec), user)
            if wanted != pool.stewardship:
                pool.save_stewardship(replace(wanted, since_ms=pool.now_ms))
            pool.announce("cluster", spec.name, f"manages {describe(wanted)}", user)
        books.accounts.ask(_ACCOUNTS_TIMEOUT_S)
    return ClusterChange(
        changes=changes, dry_run=dry_run, warnings=[] if dry_run else books.accounts.problems
    )


def adopt_if_unused(pool: Pool, cluster: Cluster, user: str) -> list[str]:
    """A new pool runs a cluster that has no jobs at once. Returns why it only watches, if it does."""
    # One that gpupool builds has its settings, but no GPUs yet.
    if not pool.groundwork and any(finding.level == "missing" for finding in cluster.inspect()):
        return ["the pool only watches the cluster, which lacks settings. `gpupool cluster join` shows them"]
    with pool.changing():
        if pool.foreign:
            return ["the cluster has jobs, so the pool only watches it until `gpupool cluster manage`"]
        pool.save_stewardship(Stewardship("managing"))
        pool.announce("cluster", pool.spec.name, "manages all partitions", user)
    return []


def leave(
    pool: Pool, cluster: Cluster, books: Bookkeeper, settle: Callable[[], None], user: str, dry_run: bool
) -> ClusterChange:
    with pool.reading():
        _refuse_with_live_work(pool)
        holders = sum(len(blocks) for blocks in pool.state.blocks.values())
        changes = ["stop evicting, and only watch the cluster"] if pool.stewardship.manages else []
    changes += [f"cancel {count_of(holders, 'holder job')}"] if holders else []
    # A pool that only watches has made nothing: what is there is another's.
    changes += cluster.changes_for(None) if pool.stewardship.mode != "read_only" else []
    if changes and not dry_run:
        with pool.changing():
            _refuse_with_live_work(pool)
            pool.save_stewardship(Stewardship("leaving"))
            pool.announce("cluster", pool.spec.name, "no longer manages the cluster", user)
        # Accounts can go only after the holders, which take a moment to end.
        for _ in range(_LEAVE_ATTEMPTS):
            settle()
            books.accounts.ask(_ACCOUNTS_TIMEOUT_S)
            if pool.stewardship.mode != "leaving" or not holders:
                break
            time.sleep(_LEAVE_PAUSE_S)
    return ClusterChange(
        changes=changes, dry_run=dry_run, warnings=[] if dry_run else books.accounts.problems
    )


def describe(stewardship: Stewardship) -> str:
    return f"partition {', '.join(stewardship.partitions)}" if stewardship.partitions else "all partitions"


def _nodes_of(cluster: Cluster, wanted: Stewardship) -> set[str]:
    partitions = cluster.partitions()
    for name in wanted.partitions:
        if name not in partitions:
            raise InvalidInput(f"the cluster has no partition '{name[:80]}'.{did_you_mean(name, partitions)}")
        if not partitions[name]:
            raise InvalidInput(f"partition '{name}' has no GPUs")
    return {node for name, nodes in partitions.items() if wanted.covers(name) for node in nodes}


def _own_changes(spec: PoolSpec, before: Stewardship, wanted: Stewardship, nodes: int) -> list[str]:
    changes = [] if before == wanted else [f"manage {describe(wanted)}: {count_of(nodes, 'GPU node')}"]
    if before.manages:
        return changes
    changes.append("start in observe mode: report what would be evicted, and evict nothing")
    for name, guarantee in spec.guarantees.items():
        holders = count_of(guarantee.gpus // guarantee.block, "holder job")
        changes.append(
            f"queue {holders} of {count_of(guarantee.block, 'GPU')} for guarantee {name}, ahead of all others"
        )
    return changes


def _observing(spec: PoolSpec) -> PoolSpec:
    modes = {key: getattr(spec, key).model_copy(update={"mode": "observe"}) for key in ("eviction", "health")}
    return spec.model_copy(update=modes)


def _refuse_with_live_work(pool: Pool) -> None:
    if names := [workload.name for workload in pool.workloads.values()]:
        raise Conflict(
            f"work that was submitted through gpupool is still live: {', '.join(names[:10])}"
            f"{', ...' if len(names) > 10 else ''}. Stop it, or let it end. Plain Slurm jobs can stay"
        )
