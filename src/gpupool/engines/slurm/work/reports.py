"""A run's report: Slurm's word on its job, which is trusted, with its runners' spools, which are not."""

import os
import signal
from collections.abc import Mapping
from dataclasses import replace

from gpupool.domain.clusters import slurm_names
from gpupool.domain.node import Placement
from gpupool.domain.report import RunReport, TaskReport, Wait
from gpupool.domain.units import SECOND_MS
from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.slurm.notation import expand_numbers, some_of
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work import holds
from gpupool.engines.slurm.work.fates import VANISHED
from gpupool.engines.slurm.work.journal import Entry, Fate
from gpupool.engines.status import Status, parse_status
from gpupool.runner.command import CANNOT_RUN
from gpupool.runner.slurm.outcome import STILL_SEALED
from gpupool.runner.spool import printable

_KILLED = 137
_OUT_OF_MEMORY = "Slurm killed it for using more memory than it asked for"
_LOSSES = {
    "NF": "its node failed",
    "PR": "Slurm preempted it",
    VANISHED: "Slurm has no record of it any more",
}
# After this long, a run that no agent speaks for is as Slurm or its deadline says.
_SILENCE_MS = 5000
_STEP_SILENCE_MS = 20_000
# Longer than Slurm's default batch_sched_delay of 3 s.
_JUDGED_AFTER_MS = 5000


def statuses_of(entry: Entry, lines: Mapping[tuple[int, str], bytes]) -> list[Status | None]:
    """By rank. Only the agent of a rank's own node is heard."""
    nodes = [placement.node for placement in entry.placements or ()]
    return [parse_status(lines[key]) if key in lines else None for key in enumerate(nodes)]


def tell_the_end(entry: Entry, statuses: list[Status | None]) -> bool:
    """Of a stop that was neither ours nor the time limit, only Slurm knows the reason."""
    return all(
        one
        and one.finished
        and (
            not (one.signalled_ms or one.exit_code == _KILLED)
            or one.timed_out
            or entry.stopped_ms is not None
        )
        for one in statuses
    )


def job_report(
    entry: Entry,
    job: Job | None,
    statuses: list[Status | None],
    inventory: Inventory,
    now_ms: int,
    expects_agents: bool,
    keyless: frozenset[str],
) -> RunReport:
    """`expects_agents` while they may only be on their way back, with better answers than Slurm has.

    `keyless` are the nodes that it keeps off, since no agent there could open its secrets.
    """
    if entry.refusal is not None:
        refused = TaskReport(
            ended_ms=entry.created_ms, exit_code=CANNOT_RUN, problem=printable(entry.refusal)
        )
        return RunReport((refused,) * entry.ranks)
    fate = entry.fate
    if entry.is_given_up and fate is not None and fate.state == "F":
        fate = Fate("NF", fate.wait_status, fate.end_ms)
    was_cancelled = fate is not None and fate.state == "CA" and entry.stopped_ms is None
    if entry.start_ms is None or entry.placements is None:
        if fate is None:
            return RunReport(
                (TaskReport(),) * entry.ranks,
                engine_id=entry.job_id,
                wait=_wait(entry, job, inventory, now_ms, keyless),
            )
        unstarted = TaskReport(ended_ms=fate.end_ms, signalled_ms=entry.stopped_ms, lost=not entry.stopped_ms)
        return RunReport((unstarted,) * entry.ranks, engine_id=entry.job_id, was_cancelled=was_cancelled)
    is_vacated = job is None or not job.holds_gpus
    tasks = []
    for status in statuses:
        task = _from_spool(status or Status(), entry, now_ms)
        if (
            task.started_ms is None
            and status is None
            and (entry.is_holder or now_ms - entry.start_ms > _SILENCE_MS)
        ):
            task = replace(task, started_ms=entry.start_ms)
        if fate is not None and status is None and _was_called_off(entry, fate):
            task = TaskReport(ended_ms=fate.end_ms, signalled_ms=entry.stopped_ms)
        elif fate is not None and (task.ended_ms is not None or not expects_agents or entry.is_holder):
            task = _with_fate(task, entry, fate)
        elif entry.is_given_up and fate is None and task.exit_code != 0:
            task = replace(task, ended_ms=None)
        elif is_vacated and task.signalled_ms is not None and entry.stopped_ms is None and not task.timed_out:
            task = replace(task, ended_ms=None)  # Slurm stopped it, and has yet to say why
        if task.exit_code == _KILLED and entry.stopped_ms is None and not task.timed_out:
            task = _as_an_orphan(task, entry, job)
        tasks.append(replace(task, ready=task.ready and not is_vacated))
    address = _address(entry, statuses, inventory)
    return RunReport(tuple(tasks), address, entry.job_id, None, entry.placements, is_vacated, was_cancelled)


def _as_an_orphan(task: TaskReport, entry: Entry, job: Job | None) -> TaskReport:
    """A node kills a job whose start slurmctld forgot, and may reach the command before its runner."""
    fate = entry.fate
    if entry.waits_again or (fate is not None and (fate.state, fate.wait_status) == ("F", signal.SIGKILL)):
        return replace(task, lost=True)
    return replace(task, ended_ms=None) if job is None and fate is None else task


def step_report(
    entry: Entry,
    holder: Entry | None,
    is_held: bool,
    statuses: list[Status | None],
    inventory: Inventory,
    now_ms: int,
) -> RunReport:
    status = statuses[0] or Status()
    task = _from_spool(status, entry, now_ms)
    if not is_held:
        fate = holder and holder.fate
        if fate is None and holder is not None:
            return RunReport((replace(task, ended_ms=None, ready=False),), is_vacated=True)
        end_ms = fate.end_ms if fate else now_ms
        if task.ended_ms is None or (task.signalled_ms and not entry.stopped_ms and not task.timed_out):
            task = replace(
                task, exit_code=None, lost=True, ready=False, problem="its guarantee's block was lost"
            )
        task = replace(task, ended_ms=min(task.ended_ms or end_ms, end_ms))
    elif task.ended_ms is None and entry.deadline_ms and now_ms > entry.deadline_ms + _STEP_SILENCE_MS:
        task = replace(task, ended_ms=now_ms, exit_code=_KILLED, signalled_ms=entry.stopped_ms)
    placements = _step_placements(entry, holder, status)
    return RunReport(
        (task,), _address(entry, statuses, inventory), placements=placements, is_vacated=not is_held
    )


def _wait(entry: Entry, job: Job | None, inventory: Inventory, now_ms: int, keyless: frozenset[str]) -> Wait:
    if job is None or not job.waits or not entry.is_released:
        return Wait(f"Slurm job {entry.job_id}", None)
    barred = inventory.layout.barred_for(job, entry.ranks, is_endless=entry.is_endless) | keyless
    # Serving cannot wait for Slurm's next round, which may find other work over a limit of the site's.
    is_vetted = entry.is_endless or job.is_vetted
    if job.reason == "None":
        is_judged = entry.is_endless or now_ms - entry.created_ms > _JUDGED_AFTER_MS
        return Wait(f"Slurm job {job.id}", is_judged or None, barred, is_vetted)
    is_barred = barred == inventory.layout.managed_nodes
    if not is_barred and job.needs_only_room(job.account.startswith(slurm_names.PREFIX)):
        return Wait(f"Slurm job {job.id}", True, barred, is_vetted)
    meets_reservation = is_barred and job.reason.startswith("ReqNodeNotAvail") and not entry.is_endless
    cure = (
        ". A `time_limit` that ends before the site's next reservation would let it start" * meets_reservation
    )
    if job.reason == holds.BY_USER and entry.is_release_saved:
        cure += f". Its user has held it, and `scontrol release {job.id}` lets it go on"
    if keyless:
        cure += f". It has secrets, and no agent is there to open them on {some_of(sorted(keyless))}"
    return Wait(f"Slurm holds job {job.id} back: {job.reason}{cure}", False, barred)


def _from_spool(status: Status, entry: Entry, now_ms: int) -> TaskReport:
    earliest_ms = entry.start_ms or entry.created_ms

    def bounded(time_ms: int | None) -> int | None:
        return None if time_ms is None else max(min(time_ms, now_ms), earliest_ms)

    last_word_ms = bounded(status.ended_ms or status.exited_ms)
    return TaskReport(
        started_ms=bounded(status.started_ms),
        ended_ms=(last_word_ms or max(now_ms, earliest_ms)) if status.finished else None,
        exit_code=status.exit_code,
        exited_ms=bounded(status.exited_ms),
        signalled_ms=bounded(status.signalled_ms),
        timed_out=status.timed_out,
        lost=status.lost,
        checkpoint_ms=status.checkpoint_ms and min(status.checkpoint_ms, now_ms),
        ready=status.ready and entry.is_service and not status.finished and entry.stopped_ms is None,
        startup_ms=status.startup_ms,
        crashes=status.crashes,
        problem=printable(status.problem),
    )


def _was_called_off(entry: Entry, fate: Fate) -> bool:
    """A waiting job's cancellation can arrive just after its start, which Slurm gives in whole seconds."""
    if fate.state != "CA" or entry.is_holder or entry.stopped_ms is None or entry.start_ms is None:
        return False
    return max(entry.stopped_ms, fate.end_ms) <= entry.start_ms + SECOND_MS


def _with_fate(task: TaskReport, entry: Entry, fate: Fate) -> TaskReport:
    """The batch script ends with its command's status, or dies of a signal that says what cut it short."""
    if fate.state == "OOM" and task.exit_code != 0:
        task = replace(task, exit_code=_KILLED, signalled_ms=None, lost=False, problem=_OUT_OF_MEMORY)
        return replace(task, ended_ms=task.ended_ms or fate.end_ms)
    if task.ended_ms is not None and (task.signalled_ms is None or entry.stopped_ms is not None):
        # A task that has lost a peer crashes, which is not its own fault.
        return replace(task, lost=True) if task.exit_code and fate.state in _LOSSES else task
    died_of = os.WTERMSIG(fate.wait_status) if os.WIFSIGNALED(fate.wait_status) else None
    if died_of == -STILL_SEALED and entry.is_sealed:
        nodes = some_of([placement.node for placement in entry.placements or ()])
        where = f"on {nodes}" if entry.ranks == 1 else f"on one of {nodes}"
        problem = f"cannot get its secrets {where}: no agent there opened them"
        return TaskReport(ended_ms=fate.end_ms, lost=True, problem=problem)
    started_ms = task.started_ms or entry.start_ms
    task = replace(task, started_ms=started_ms, ended_ms=max(task.ended_ms or fate.end_ms, started_ms or 0))
    if fate.state in ("CD", "F") and died_of is None and task.signalled_ms is None:
        return replace(task, exit_code=os.WEXITSTATUS(fate.wait_status))
    if task.timed_out or died_of == signal.SIGALRM or (fate.state == "TO" and not entry.is_endless):
        return replace(task, timed_out=True, signalled_ms=task.signalled_ms or fate.end_ms)
    if entry.stopped_ms is not None or fate.state == "CA":
        return replace(task, signalled_ms=task.signalled_ms or entry.stopped_ms or fate.end_ms)
    return replace(
        task, lost=True, problem=task.problem or _LOSSES.get(fate.state, "its runner ended without a result")
    )


def _address(entry: Entry, statuses: list[Status | None], inventory: Inventory) -> ReplicaAddress | None:
    status, node = statuses[0], inventory.rows.get((entry.placements or ())[0].node)
    if not entry.is_service or not node or not status or not status.port or not status.lifeline_port:
        return None
    return ReplicaAddress(node.address, status.port, status.lifeline_port)


def _step_placements(entry: Entry, holder: Entry | None, status: Status) -> tuple[Placement, ...] | None:
    """Slurm picks among the holder's GPUs."""
    (planned,) = entry.placements or ()
    given = tuple(sorted(set(expand_numbers(status.gpus[:256].replace("-", ",")))))
    held = holder.placements[0].gpus if holder and holder.placements else ()
    return (
        (replace(planned, gpus=given),)
        if len(given) == len(planned.gpus) and set(given) <= set(held)
        else None
    )
