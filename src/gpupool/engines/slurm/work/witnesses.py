"""A job that slurmctld forgot may go on. Only its nodes' agents can say that it has ended."""

from collections.abc import Collection, Mapping

from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.notation import some_of
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.work.fates import VANISHED
from gpupool.engines.slurm.work.journal import Entry
from gpupool.engines.status import parse_status

SILENCE_MS = 5 * MINUTE_MS
"""An agent that has been away for longer is not waited for: a node need not have one."""
SILENCE_WHILE_DOWN_MS = 35 * SECOND_MS


def was_forgotten(job: Entry) -> bool:
    """It has a fate, which says nothing of what its first start left running."""
    return job.fate is not None and (
        job.fate.state == VANISHED or (job.waits_again and job.fate.state != "CD")
    )


def may_still_run(run: Entry, job: Entry, inbox: Inbox, inventory: Inventory, now_ms: int) -> bool:
    """Whatever the fate of `job`, which is the run's own entry or its holder's.

    Once it says no, the inbox has the run's last word. Replicas and holders may well exist twice.
    """
    if (fate := job.fate) is None or run.is_endless or not was_forgotten(job):
        return False
    heard_ms = inbox.heard_ms()
    for node in _nodes_in_doubt(run, inbox.statuses(run.run_id), inventory):
        roll, row = inbox.roll_call(node), inventory.rows.get(node)
        is_news = roll.present is not None and roll.at_ms > fate.end_ms
        if is_news and (run.run_id, run.unix_user) not in (roll.present or ()):
            continue
        is_down = row is None or row.is_down or row.is_powered_down
        # One that speaks, and gives no roll call, has as long to tell of the end as one that has just left.
        since_ms = max(roll.at_ms, min(heard_ms.get(node, 0), fate.end_ms))
        if now_ms - since_ms < (SILENCE_WHILE_DOWN_MS if is_down else SILENCE_MS):
            return True
    return False


def unstoppable(run: Entry) -> str:
    nodes = some_of([one.node for one in run.placements]) if run.placements else "its node"
    return (
        f"run {run.run_id} is to stop, but slurmctld has forgotten its job. "
        f"Restart slurmd on {nodes}, or end its processes there"
    )


def _nodes_in_doubt(
    run: Entry, lines: Mapping[tuple[int, str], bytes], inventory: Inventory
) -> Collection[str]:
    # Where Slurm started it a second time says nothing of the first.
    if not run.waits_again and run.placements:
        tasks = {*enumerate(one.node for one in run.placements), *lines}
    elif len({rank for rank, _ in lines}) == run.ranks:
        tasks = {*lines}
    else:
        return inventory.layout.managed_nodes
    statuses = ((node, parse_status(lines.get((rank, node), b""))) for rank, node in tasks)
    return {node for node, status in statuses if not (status and status.finished)}
