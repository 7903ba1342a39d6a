"""The pool's own work on Slurm, whether it is a job or a step in a holder."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import Placement
from gpupool.domain.report import RunReport
from gpupool.engines.local.launcher.names import checked_id
from gpupool.engines.protocol import Launch, Pin, Wish
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.steering.pins import HOLDER_NICE, Pins
from gpupool.engines.slurm.work import lapses, reports, witnesses
from gpupool.engines.slurm.work.errands import Errands
from gpupool.engines.slurm.work.fates import Fates
from gpupool.engines.slurm.work.jobs import Jobs
from gpupool.engines.slurm.work.journal import Entry, Journal
from gpupool.engines.slurm.work.scripts import has_secrets
from gpupool.engines.slurm.work.steps import Steps
from gpupool.engines.slurm.work.submission import account_of, qos_of
from gpupool.engines.status import Status

Spools = Mapping[str, Mapping[tuple[int, str], bytes]]

_LACKS_ACCOUNT = re.compile("invalid (account|qos)|association", re.IGNORECASE)
_ACCOUNT_RETRY_MS = 300
# For news of an account to travel from slurmdbd to slurmctld.
_ACCOUNT_LAG_MS = 3000
_AHEAD_OF_EQUALS_NICE = -1


class Runs:
    def __init__(
        self,
        commands: Commands,
        folder: Path,
        inbox: Inbox,
        pins: Pins,
        key: bytes,
        wake: Callable[[], None],
        allows: Callable[[str, str, str], bool],
    ) -> None:
        self._allows = allows
        self._inbox = inbox
        self._pins = pins
        self._journal = Journal(folder)
        # A backup brings the journal, and not the inbox.
        for entry in self._journal.entries.values():
            if entry.forgotten_ms is None:
                inbox.expect(entry.run_id, entry.unix_user, entry.ranks)
        self._errands = Errands(wake)
        self._steps = Steps(commands, self._journal, self._errands, key)
        self.jobs = Jobs(commands, self._journal, self._errands, Fates(commands, inbox.seats), key)
        self._reports: dict[str, RunReport] = {}
        self._account_retry_ms: dict[tuple[str, str], int] = {}
        self.warnings: list[str] = []
        """Of the last look."""
        self.accounts_as_of_ms = 0
        """When the accounts were last brought in step."""

    @property
    def entries(self) -> Mapping[str, Entry]:
        return self._journal.entries

    def close(self) -> None:
        self._errands.close()

    def start(
        self, launch: Launch, inventory: Inventory, check_user: Callable[[str], None], now_ms: int
    ) -> None:
        entry = self.entries.get(checked_id(launch.run_id))
        if entry is not None and entry.job_id is not None:
            if launch.holder_id and entry.start_ms is None:
                self.jobs.tend(self._journal.save(entry, is_moving_to_block=True), False, now_ms)
            return
        if entry is not None and (entry.refusal or entry.is_delivered or entry.stopped_ms):
            return
        wish = launch.wish
        ranks = wish.nodes if wish else 1
        entry = Entry(launch.run_id, launch.unix_user, entry.created_ms if entry else now_ms, ranks)
        kind = {"is_holder": bool(wish and wish.holds), "is_service": launch.service is not None}
        tested = wish.pinned if wish and wish.is_test else ()
        entry = self._journal.save(entry, **kind, is_sealed=has_secrets(launch), tested=tested)
        try:
            check_user(launch.unix_user)
            self._inbox.expect(launch.run_id, launch.unix_user, ranks)
            if wish is not None:
                self._submit(entry, launch, wish, inventory, now_ms)
            else:
                entry = self._journal.save(entry, holder_id=launch.holder_id, placements=launch.placements)
                self._steps.start(entry, launch, not inventory.is_on_one_machine)
        except (InvalidInput, Refused) as refusal:
            whose = "Slurm refused it: " if isinstance(refusal, Refused) else ""
            self._journal.save(entry, refusal=whose + refusal.message)

    def _submit(self, entry: Entry, launch: Launch, wish: Wish, inventory: Inventory, now_ms: int) -> None:
        association = account_of(wish), launch.unix_user
        may_get_account = self.accounts_as_of_ms < entry.created_ms + _ACCOUNT_LAG_MS
        # An association that is there may be one that is about to be removed.
        awaits_account = self.accounts_as_of_ms and not self._allows(*association, qos_of(wish))
        if (awaits_account and may_get_account) or now_ms < self._account_retry_ms.get(association, 0):
            return
        nice = HOLDER_NICE if wish.holds else _AHEAD_OF_EQUALS_NICE if launch.restarts else 0
        try:
            entry = self.jobs.submit(self._journal.save(entry, nice=nice), launch, wish, inventory)
        except Refused as refusal:
            if may_get_account and _LACKS_ACCOUNT.search(refusal.message):
                self._account_retry_ms[association] = now_ms + _ACCOUNT_RETRY_MS
                return
            raise
        if wish.pinned and entry.job_id and not wish.is_test:
            self._pins.pin(entry.job_id, wish.pinned, nice)
            entry = self._journal.save(entry, nice=0)
        self.jobs.release(entry)

    def stop(self, run_id: str, deadline_ms: int, now_ms: int) -> None:
        if (entry := self.entries.get(run_id)) is not None and entry.forgotten_ms is None:
            deadline_ms = min(deadline_ms, entry.deadline_ms or deadline_ms)
            entry = self._journal.save(entry, stopped_ms=entry.stopped_ms or now_ms, deadline_ms=deadline_ms)
            self._tend(entry, [], now_ms)

    def forget(self, run_id: str, now_ms: int) -> None:
        report, entry = self._reports.get(run_id), self.entries.get(run_id)
        if entry is not None and witnesses.was_forgotten(entry) and self._has_lodgers(entry):
            return  # they may outlast it, and only its entry says so
        if entry is not None and report is not None and report.ended and entry.forgotten_ms is None:
            self._tend(self._journal.save(entry, forgotten_ms=now_ms), [], now_ms)
            self._inbox.forget(run_id)

    def references(self, pins: Sequence[Pin]) -> dict[str, tuple[str, ...]]:
        """The nodes for each of these pins that is of one of the pool's jobs."""
        entries = ((self.entries.get(pin.id), pin.nodes) for pin in pins)
        return {entry.job_id: nodes for entry, nodes in entries if entry and entry.job_id}

    def tests(self) -> dict[str, tuple[str, ...]]:
        """The nodes of each acceptance test, by its job's id."""
        return {one.job_id: one.tested for one in self.entries.values() if one.tested and one.job_id}

    def is_unsubmitted(self, run_id: str) -> bool:
        entry = self.entries.get(run_id)
        return entry is not None and entry.job_id is None and entry.refusal is None

    def separate(self, jobs: list[Job]) -> list[Job]:
        """Returns others' jobs. A crash of slurmctld can bring back one of the pool's that was over."""
        others = []
        for job in self.jobs.separate(jobs):
            run_id = job.comment.removeprefix("gpupool:")
            is_left = run_id != job.comment and (job.waits or job.holds_gpus) and run_id not in self.entries
            if is_left and self._inbox.has_forgotten(run_id, job.user):
                self.jobs.cancel(job.id)
            else:
                others.append(job)
        return others

    def read_spools(self) -> Spools:
        """Before Slurm is asked, so that its word is never the older one."""
        return {run_id: self._inbox.statuses(run_id) for run_id in self.entries}

    def look(
        self,
        spools: Spools,
        held: Mapping[str, tuple[Placement, ...]],
        inventory: Inventory,
        now_ms: int,
        expects_agents: bool,
    ) -> dict[str, RunReport]:
        def lines_of(entry: Entry) -> Mapping[tuple[int, str], bytes]:
            # A job can deliver its result and end while Slurm is being asked.
            has_ended = self._job_of(entry).fate is not None
            return self._inbox.statuses(entry.run_id) if has_ended else spools.get(entry.run_id, {})

        def statuses_of(entry: Entry) -> list[Status | None]:
            return reports.statuses_of(entry, lines_of(entry))

        def is_in_doubt(entry: Entry) -> bool:
            return witnesses.may_still_run(entry, self._job_of(entry), self._inbox, inventory, now_ms)

        self.jobs.follow(held, lambda entry: reports.tell_the_end(entry, statuses_of(entry)), now_ms)
        fresh, self.warnings = {}, []
        for entry in list(self.entries.values()):
            # Before its lines are read, which are complete only once the doubt is over.
            has_doubt, line = is_in_doubt(entry), self.jobs.lines.get(entry.run_id)
            if mended := lapses.mend(entry, line, lines_of(entry), inventory, now_ms):
                entry = self._journal.save(entry, **mended)
                has_doubt = has_doubt or is_in_doubt(entry)
            if has_doubt and entry.deadline_ms is not None and now_ms > entry.deadline_ms:
                self.warnings.append(witnesses.unstoppable(entry))
            statuses, earlier = statuses_of(entry), self._reports.get(entry.run_id)
            was_started = self._was_started(entry, statuses)
            self._tend(entry, statuses, now_ms)
            if not was_started and entry.holder_id and entry.holder_id not in self.entries:
                self._steps.drop(entry.run_id)
            if entry.forgotten_ms is not None or not was_started:
                continue
            if earlier is not None and earlier.ended:
                report = earlier
            elif entry.holder_id and entry.refusal is None:
                holder, line = self.entries.get(entry.holder_id), self.jobs.lines.get(entry.holder_id)
                holder = replace(holder, fate=None) if holder and has_doubt else holder
                report = reports.step_report(
                    entry, holder, bool(line and line.holds_gpus), statuses, inventory, now_ms
                )
            else:
                keyless = self.jobs.exclusions.of(entry)
                is_open = has_doubt or lapses.may_be_refused(entry, line, lines_of(entry), now_ms)
                known = replace(entry, fate=None) if is_open else entry
                report = reports.job_report(known, line, statuses, inventory, now_ms, expects_agents, keyless)
            fresh[entry.run_id] = earlier if earlier is not None and report == earlier else report
        for run_id in spools.keys() - self.entries.keys():
            self._inbox.forget(run_id)
        self._reports = fresh
        return fresh

    def _job_of(self, entry: Entry) -> Entry:
        return self.entries.get(entry.holder_id or "", entry)

    def _was_started(self, entry: Entry, statuses: list[Status | None]) -> bool:
        is_on_its_way = (
            entry.run_id in self._steps.undelivered or any(statuses) or entry.stopped_ms is not None
        )
        return bool(
            entry.job_id or entry.refusal or entry.is_delivered or (entry.holder_id and is_on_its_way)
        )

    def _tend(self, entry: Entry, statuses: list[Status | None], now_ms: int) -> None:
        if entry.holder_id:
            self._steps.tend(entry, any(statuses), now_ms)
        elif not (entry.is_holder and entry.stopped_ms and self._has_lodgers(entry)):
            is_signalled = bool(statuses) and all(
                one and (one.signalled_ms or one.finished) for one in statuses
            )
            self.jobs.tend(entry, is_signalled, now_ms)

    def _has_lodgers(self, holder: Entry) -> bool:
        """An order that a restart has lost may never come again, and nobody would stop or forget its run."""
        return any(
            entry.holder_id == holder.run_id and self._was_started(entry, [])
            for entry in self.entries.values()
        )
