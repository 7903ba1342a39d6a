"""A pool's database: two weeks of history, and then four hours in which it fills and its queue grows."""

from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.console import history
from benchmarks.policy.busy_pool import make_nodes, quota_for, running_asks, waiting_ask
from benchmarks.scale import site
from benchmarks.scale.agents import heartbeat
from benchmarks.scale.looped_pool import LoopedPool, wall_clock_ms
from gpupool.control import policy_change
from gpupool.control.access import credentials
from gpupool.control.books.live_books import LiveBooks
from gpupool.control.pool import Pool
from gpupool.control.repair import intake
from gpupool.domain.role import Role
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.store.changes import Changes
from gpupool.store.store import Store

PAST_JOBS_A_NODE = 50
_STEPS = 20


def write_record(database: Path, size: site.Size) -> dict[str, str]:
    """Returns each node's secret."""
    began_ms = wall_clock_ms() - 4 * HOUR_MS - 10 * MINUTE_MS
    with closing(LoopedPool(database, size.nodes, began_ms - 14 * DAY_MS)) as looped:
        pool, chance = looped.pool, looped.chance
        looped.loop.catch_up()
        with pool.changing():
            policy_change.put_in_force(pool, PoolSpec.model_validate(site.policy(size)), site.OWNER)
        _write_history(pool.store, size, looped.now_ms, began_ms)
        looped.now_ms = began_ms
        looped.submit(site.endpoints(size))
        running = running_asks(chance, size.shared_gpus, quota_for(size.nodes))
        waiting = [waiting_ask(chance) for _ in range(size.waiting)]
        for asks, lasts_ms in ((running, 3 * HOUR_MS), (waiting, HOUR_MS)):
            for step in range(_STEPS):
                looped.submit(site.job(chance, ask) for ask in asks[step::_STEPS])
                looped.settle()
                looped.now_ms += lasts_ms // _STEPS
        # As a pool that has been running has: each finished day is summed once.
        LiveBooks(pool).write_missing_pages(lambda: False)
        return _enrol_agents(pool)


def _enrol_agents(pool: Pool) -> dict[str, str]:
    with pool.changing():
        for node in pool.nodes.values():
            intake.take_report(pool, node.name, heartbeat(node))
        tokens = (credentials.create_token(pool, site.OWNER, name, Role.NODE, None) for name in pool.nodes)
        return {token.user: token.secret or "" for token in tokens}


def _write_history(store: Store, size: site.Size, start_ms: int, end_ms: int) -> None:
    """The runs alone, which a start reads for each team's recent use."""
    jobs = history.jobs_on(make_nodes(size.nodes), PAST_JOBS_A_NODE * size.nodes, start_ms, end_ms)
    while batch := list(islice(jobs, 5000)):
        workloads, runs = {job.id: job for job, *_ in batch}, {run.id: run for _, run, *_ in batch}
        store.commit(Changes(workloads=workloads, runs=runs), end_ms)
