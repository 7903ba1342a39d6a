"""The pool's own Slurm jobs: submitted exactly once, followed, signalled and let go."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial

from gpupool.domain.errors import Unavailable
from gpupool.domain.node import Placement
from gpupool.engines.protocol import Launch, Wish
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work import scripts
from gpupool.engines.slurm.work.errands import Errands
from gpupool.engines.slurm.work.exclusions import Exclusions
from gpupool.engines.slurm.work.fates import Fates, fate_of
from gpupool.engines.slurm.work.holds import Holds
from gpupool.engines.slurm.work.journal import Entry, Journal
from gpupool.engines.slurm.work.submission import sbatch_options, unsuitable_nodes

# How long a runner gets to act on a signal or to leave, before Slurm is told to end its job.
_RUNNER_SLACK_MS = 3000
# A signal is lost if the runner has not started yet. Without an agent nothing says that one has arrived.
_RESIGNAL_FOR_MS = 30_000
_ABANDONED_AFTER_MS = 3600_000
# Further back than this, the ids have wrapped around.
_MOST_IDS_FORGOTTEN = 10_000
_A_YEAR = ("UNLIMITED", "365-00:00:00")

_log = logging.getLogger(__name__)


class Jobs:
    def __init__(
        self, commands: Commands, journal: Journal, errands: Errands, fates: Fates, key: bytes
    ) -> None:
        self._commands = commands
        self._journal = journal
        self._errands = errands
        self._fates = fates
        self._key = key
        self._holds = Holds(journal)
        self._highest_id = max((int(one.job_id or 0) for one in journal.entries.values()), default=0)
        self.exclusions = Exclusions(commands, journal)
        self.lines: dict[str, Job] = {}
        """By run id, as last seen."""

    def submit(self, entry: Entry, launch: Launch, wish: Wish, inventory: Inventory) -> Entry:
        """Held. Raises `Refused` or `InvalidInput` if the cluster will not take it."""
        script = (
            scripts.holder_script(wish.gpus)
            if wish.holds
            else scripts.job_script(launch, self._key, wish.nodes, wish.gpus, not inventory.is_on_one_machine)
        )
        options = sbatch_options(launch, wish, entry.marker, inventory)
        if entry.is_sealed:
            entry = self._journal.save(entry, unsuitable=unsuitable_nodes(wish, inventory))
        answer = self._commands.run("sbatch", *options, stdin=script, user=entry.unix_user)
        # A site's filters may print before it, and a federation adds the cluster's name.
        job_id = answer.strip().rpartition("\n")[2].partition(";")[0]
        if not job_id.isdigit():
            raise Unavailable(f"sbatch answered {answer[-200:]!r}, and no job's id")
        is_used = 0 <= self._highest_id - int(job_id) < _MOST_IDS_FORGOTTEN
        self._highest_id = self._highest_id if is_used else int(job_id)
        return self._journal.save(entry, job_id=job_id, job_name=launch.name, has_used_id=is_used)

    def release(self, entry: Entry) -> None:
        entry = self.exclusions.keep(entry)
        nice = [("update", f"JobId={entry.job_id}", f"Nice={entry.nice}")] if entry.nice else []
        for arguments in (*nice, ("release", str(entry.job_id))):
            try:
                self._commands.run("scontrol", *arguments)
            except Refused as refusal:
                _log.warning("scontrol %s: %s", " ".join(arguments), refusal.message)
        self._journal.save(entry, is_released=True)

    def cancel(self, job_id: str, *conditions: str) -> None:
        with suppress(Refused):  # it has ended by itself
            self._commands.run("scancel", *conditions, job_id)

    def give_up(self, nodes: Collection[str]) -> None:
        """These nodes are about to be set down, so whatever ends the jobs there is not their fault."""
        for run_id, job in self.lines.items():
            entry = self._journal.entries.get(run_id)
            where = {*expand_hosts(job.node_list), *(one.node for one in (entry and entry.placements) or ())}
            if entry and (job.holds_gpus or job.is_completing) and not where.isdisjoint(nodes):
                self._journal.save(entry, is_given_up=True)
                if job.holds_gpus and not entry.is_holder:
                    self._kill_tasks(job, entry.ranks)

    def _kill_tasks(self, job: Job, ranks: int) -> None:
        """Or one that hangs on its lost peer would keep its sound node for all of KillWait."""
        how = (f"{job.id}.0", "KILL") if ranks > 1 else (job.id, scripts.KILL_SIGNAL, "--batch")
        which, name, *options = how
        with suppress(Refused):  # it has just ended, or not yet begun
            # Through slurmctld, which does not wait for the node.
            self._commands.run("scancel", "--ctld", *options, f"--signal={name}", which)

    def separate(self, jobs: list[Job]) -> list[Job]:
        """Notes which of the cluster's jobs are the pool's, and returns the others."""
        entries = self._journal.entries
        by_id = {entry.job_id: entry for entry in entries.values() if entry.job_id}
        self.lines, others = {}, []
        for job in jobs:
            entry = by_id.get(job.id)
            marked = (
                entries.get(job.comment.partition(":")[2]) if job.comment.startswith("gpupool:") else None
            )
            # Two entries have the same id if slurmctld crashed, forgot one job, and gave its id to the next.
            if marked is not None and (marked.job_id == job.id or job.is_held):
                entry = marked
            if entry is None or entry.unix_user != job.user:
                others.append(job)
            elif entry.job_id not in (None, job.id) or entry.holder_id or entry.refusal:
                self.cancel(job.id, "--state=PENDING")  # a submission that Slurm took after its deadline
            elif job.comment == entry.marker or job.submit_time == entry.submit_time:
                self._journal.save(entry, job_id=job.id, submit_time=job.submit_time)
                self.lines[entry.run_id] = job
            else:
                others.append(job)
        return others

    def follow(
        self, held: Mapping[str, tuple[Placement, ...]], has_result: Callable[[Entry], bool], now_ms: int
    ) -> None:
        """Brings the journal up to date with the lines that `separate` saw."""
        for entry in list(self._journal.entries.values()):
            job = self.lines.get(entry.run_id)
            if entry.holder_id or (entry.refusal and entry.forgotten_ms is None):
                continue
            if job is not None and job.holds_gpus and job.id in held and entry.start_ms is None:
                start_ms = parse_time_ms(job.start_time) or now_ms
                entry = self._journal.save(entry, placements=held[job.id], start_ms=start_ms)
            is_there = job is not None and (job.waits or job.holds_gpus or job.is_completing)
            is_abandoned = entry.job_id is None and now_ms - entry.created_ms > _ABANDONED_AFTER_MS
            if not is_there and (entry.forgotten_ms is not None or is_abandoned):
                self._drop(entry)
            elif job is not None and job.is_completing:
                self._journal.save(entry, **self._fates.whereabouts(entry, job.node_list, job.start_time))
            elif not is_there and entry.job_id and entry.fate is None:
                self._note_end(entry, job, has_result(entry), now_ms)

    def tend(self, entry: Entry, is_signalled: bool, now_ms: int) -> None:
        """Whatever the job still needs: each step is repeated until it shows."""
        job = self.lines.get(entry.run_id)
        if job is None or not (job.waits or job.holds_gpus):
            return
        if entry.forgotten_ms is not None:
            if entry.stopped_ms is not None or now_ms - entry.forgotten_ms > _RUNNER_SLACK_MS:
                self.cancel(job.id)
        elif job.waits:
            self._tend_waiting(entry, job, now_ms)
        elif entry.stopped_ms is not None:
            self._stop(entry, job, is_signalled, now_ms)
        elif entry.is_endless and job.time_limit not in _A_YEAR:
            lift = ("scontrol", "update", f"JobId={job.id}", "TimeLimit=UNLIMITED")
            self._errands.send(entry.run_id, "lifting the time limit", partial(self._commands.run, *lift))

    def _tend_waiting(self, entry: Entry, job: Job, now_ms: int) -> None:
        if entry.stopped_ms is not None or entry.is_moving_to_block:
            # If it has just started, it is stopped with its grace in the next cycle.
            self.cancel(job.id, "--state=PENDING")
        elif self._holds.needs_release(entry, job, now_ms):
            self.release(entry)
        else:
            self.exclusions.keep(self._journal.entries[entry.run_id])

    def _stop(self, entry: Entry, job: Job, is_signalled: bool, now_ms: int) -> None:
        def signal(name: str) -> None:
            call = partial(self._commands.run, "scancel", "--batch", f"--signal={name}", job.id)
            self._errands.send(entry.run_id, f"signal {name}", call, once=False)

        deadline_ms = entry.deadline_ms or 0
        if (
            entry.is_holder
            or job.state == "S"
            or now_ms >= max(deadline_ms, entry.stopped_ms or 0) + _RUNNER_SLACK_MS
        ):
            self.cancel(job.id)
            return
        if not is_signalled and now_ms - max(entry.stopped_ms or 0, entry.start_ms or 0) < _RESIGNAL_FOR_MS:
            signal(scripts.STOP_SIGNAL)
        if now_ms >= deadline_ms:
            signal(scripts.KILL_SIGNAL)

    def _note_end(self, entry: Entry, job: Job | None, has_result: bool, now_ms: int) -> None:
        if job is not None:
            where = self._fates.whereabouts(entry, job.node_list, job.start_time)
            entry = self._journal.save(entry, fate=fate_of(job, now_ms), **where)
        elif not (has_result and entry.start_ms) and (learnt := self._fates.look_up(entry, now_ms)):
            entry = self._journal.save(entry, **learnt)
        if entry.is_moving_to_block and entry.fate and entry.start_ms is None:
            self._drop(entry)

    def _drop(self, entry: Entry) -> None:
        self._journal.delete(entry.run_id)
        self._errands.forget(entry.run_id)
        self._fates.forget(entry.run_id)
        self._holds.forget(entry.run_id)
