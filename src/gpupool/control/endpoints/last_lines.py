"""The end of the log of a replica that cannot start or keeps crashing, or that an update failed on."""

from gpupool.control.pool import Pool
from gpupool.control.views.log_ends import near_the_end
from gpupool.domain.errors import PoolError
from gpupool.domain.run import Run
from gpupool.domain.views.pool import LogTail
from gpupool.domain.workload import Workload
from gpupool.engines.protocol import Engine, LogSource

_LINES = 20
_TAIL_BYTES = 8192


def troubled_run(pool: Pool, endpoint: Workload) -> Run | None:
    for run in pool.runs_of(endpoint.id):
        task = pool.reports[run.id].tasks[0] if run.id in pool.reports else None
        if task and task.crashes and not task.ready and run.stop_cause is None:
            return run
    attempt = endpoint.rollout.failed_attempt
    if not attempt and endpoint.could_not_start:
        attempt = endpoint.attempts
    found = pool.store.runs_of(endpoint.id, attempt)[:1] if attempt else []
    return found[0] if found else None


def read_tail(engine: Engine, endpoint: Workload, run: Run) -> LogTail | None:
    """None while the log cannot be read, which must not keep anybody from the rest of `show`."""
    node = run.placements[0].node if run.placements else ""
    source = LogSource(endpoint.id, run.id, 0, endpoint.unix_user, node)
    try:
        start = near_the_end(engine, source, _TAIL_BYTES)
        lines = engine.read_log(source, start, 2 * _TAIL_BYTES).data.decode(errors="replace").splitlines()
    except PoolError:
        return None
    whole = lines[1:] if start and len(lines) > 1 else lines
    return LogTail(attempt=run.attempt, lines=whole[-_LINES:])
