"""How and where one of the pool's jobs ended, also when that was too long ago for slurmctld to know."""

from gpupool.domain.errors import Unavailable
from gpupool.domain.node import Placement
from gpupool.engines.slurm.carried.seats import Seats
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.work.journal import Entry, Fate

VANISHED = "vanished"

_SHORT_STATES = {
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
}
_ASK_AGAIN_AFTER_MS = 5000
# slurmctld may hold records back for a database that has only just returned.
_PATIENCE_MS = 60_000
_DEADLINE_S = 5.0


def fate_of(job: Job, now_ms: int) -> Fate:
    return Fate(job.state, _wait_status(job.wait_status), min(parse_time_ms(job.end_time) or now_ms, now_ms))


def _wait_status(text: str) -> int:
    """The squeue of 22.05 prints it as it is. Later ones, and every sacct, print STATUS:SIGNAL."""
    status, colon, signal = text.partition(":")
    return int(status) << 8 | int(signal) if colon else int(status or 0)


def _is_ours(entry: Entry, user: str, submit: str, name: str) -> bool:
    """A slurmctld that has crashed gives out again the ids of the jobs that it forgot."""
    is_recent = (parse_time_ms(submit) or 0) > entry.created_ms - _PATIENCE_MS
    is_same = entry.submit_time == submit if entry.submit_time else entry.job_name in ("", name)
    return user == entry.unix_user and is_recent and is_same


class Fates:
    def __init__(self, commands: Commands, seats: Seats) -> None:
        self._commands = commands
        self._seats = seats
        self._unrecorded_since_ms: dict[str, int] = {}
        self._not_before_ms: dict[str, int] = {}
        self._database_not_before_ms = 0

    def whereabouts(self, entry: Entry, node_list: str, start_time: str) -> dict[str, object]:
        """Changes to the entry of a job that was never seen running. None if it never ran."""
        nodes, start_ms = expand_hosts(node_list), parse_time_ms(start_time)
        if entry.start_ms is not None or not nodes or start_ms is None:
            return {}
        seats = ((node, self._seats.of(entry.job_id or "", node, start_ms, None)) for node in nodes)
        return {
            "start_ms": start_ms,
            "placements": tuple(Placement(node, on or (), 0, 0) for node, on in seats),
        }

    def look_up(self, entry: Entry, now_ms: int) -> dict[str, object]:
        """Changes to the entry, or none while the accounting cannot tell."""
        if now_ms < max(self._database_not_before_ms, self._not_before_ms.get(entry.run_id, 0)):
            return {}
        self._not_before_ms[entry.run_id] = now_ms + _ASK_AGAIN_AFTER_MS
        which = ("--allusers", "--allocations", "--duplicates", f"--jobs={entry.job_id}")
        form = ("--noheader", "--parsable2", "--format=User,Submit,Start,End,NodeList,ExitCode,State,JobName")
        try:
            output = self._commands.run("sacct", *which, *form, deadline_s=_DEADLINE_S)
        except (Unavailable, Refused):
            self._unrecorded_since_ms = {}
            self._database_not_before_ms = now_ms + 3 * _ASK_AGAIN_AFTER_MS
            return {}
        # Another job's name may hold anything, a line's end too.
        rows = (row for line in reversed(output.splitlines()) if len(row := line.split("|", 7)) == 8)
        for user, submit, start, end, nodes, exit_code, state, name in rows:
            if _is_ours(entry, user, submit, name) and (end_ms := parse_time_ms(end)):
                word = state.partition(" ")[0]
                # sacct takes 128 off larger statuses, which must not make a failure read as 0.
                wait_status = _wait_status(exit_code) or (128 << 8 if word == "FAILED" else 0)
                fate = Fate(_SHORT_STATES.get(word, word), wait_status, end_ms)
                return {"fate": fate, **self.whereabouts(entry, nodes, start)}
        is_overdue = now_ms - self._unrecorded_since_ms.setdefault(entry.run_id, now_ms) > _PATIENCE_MS
        return {"fate": Fate(VANISHED, 0, now_ms)} if is_overdue else {}

    def forget(self, run_id: str) -> None:
        self._not_before_ms.pop(run_id, None)
        self._unrecorded_since_ms.pop(run_id, None)
