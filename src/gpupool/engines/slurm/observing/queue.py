"""Every job that slurmctld knows, from one call."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from gpupool.domain.clusters.slurm_names import PASS_PREFIX
from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import Commands, Refused, new_separator
from gpupool.engines.slurm.notation import is_nothing

# Names that every version from 22.05 on takes, in the order of `Job`.
_FIELDS = (
    *("JobID", "JobArrayID", "StateCompact", "Reason", "UserName", "Account", "QOS"),
    *("Partition", "SubmitTime", "StartTime", "EndTime", "NodeList", "NumNodes"),
    *("tres-alloc", "tres-per-node", "tres-per-job", "RestartCnt", "Requeue", "BatchFlag"),
    *("exit_code", "Nice", "ReqNodes", "Feature", "Licenses", "Reservation", "OverSubscribe"),
    *("cpus-per-tres", "mem-per-tres", "HetJobID", "TimeLimit", "Comment", "Name"),
)
_HOLDS_GPUS = frozenset(("R", "S", "CF", "ST", "SI", "RS"))
_WAITS = frozenset(("PD", "RH", "RQ", "RD", "RF", "SE"))
_ROOM_REASONS = ("None", "Resources", "Priority", "ReqNodeNotAvail", "Nodes required for job are")
_GPU_LIMIT_REASON = "AssocGrpGRES"
# Asked for more than one job, squeue fetches them all.
_MOST_ASKED_SINGLY = 4
_GARBLED = "Slurm's answer was cut short, or does not have the fields that were asked for"


class Job(NamedTuple):
    """As Slurm prints it."""

    id: str
    reference: str
    """What people and commands call it: 7, 7_2, 7_[3-9] or 7+1."""
    state: str
    reason: str
    user: str
    account: str
    qos: str
    partitions: str
    submit_time: str
    start_time: str
    end_time: str
    node_list: str
    node_count: str
    tres: str
    gres_per_node: str
    gres_per_job: str
    restarts: str
    may_requeue: str
    is_batch: str
    wait_status: str
    nice: str
    required_nodes: str
    features: str
    licenses: str
    reservation: str
    oversubscribe: str
    cpus_per_gpu: str
    memory_per_gpu: str
    leader_id: str
    """Of a heterogeneous job."""
    time_limit: str
    comment: str
    name: str

    @property
    def holds_gpus(self) -> bool:
        return self.state in _HOLDS_GPUS

    @property
    def waits(self) -> bool:
        return self.state in _WAITS

    @property
    def is_completing(self) -> bool:
        """Its GPUs are accounted as free, and how it ended does not show yet."""
        return self.state in ("CG", "SO")

    @property
    def is_held(self) -> bool:
        return self.waits and self.reason.startswith("JobHeld")

    @property
    def has_pass(self) -> bool:
        return self.reservation.startswith(PASS_PREFIX)

    @property
    def is_in_sites_reservation(self) -> bool:
        return not (is_nothing(self.reservation) or self.has_pass)

    @property
    def is_vetted(self) -> bool:
        """Slurm gives other reasons without looking at all of a job's limits."""
        return self.reason in ("Resources", _GPU_LIMIT_REASON)

    def needs_only_room(self, has_our_limit: bool) -> bool:
        """A team's limit counts as room, since evicting the team's own work gets under it."""
        is_at_limit = has_our_limit and self.reason == _GPU_LIMIT_REASON
        is_at_door = self.has_pass and self.reason == "Reservation"
        return self.state == "PD" and (self.reason.startswith(_ROOM_REASONS) or is_at_limit or is_at_door)


class _Parser:
    """Few lines of a long queue change between looks. The others give the very same objects again."""

    def __init__(self) -> None:
        self._last: dict[str, Job] = {}

    def parse(self, lines: list[str]) -> list[Job]:
        known = self._last.get
        jobs = [known(line) or _parse(line) for line in lines]
        self._last = dict(zip(lines, jobs, strict=True))
        return jobs


_parser = _Parser()


def read_jobs(commands: Commands) -> list[Job]:
    return _parser.parse(_read_lines(commands))


def read_tasks(commands: Commands, references: Collection[str]) -> list[Job]:
    """Of arrays. The whole queue's listing folds a waiting task into its array's line, reason and all."""
    with suppress(Refused):  # it has gone
        lines = _read_lines(commands, "--array", f"--jobs={','.join(references)}") if references else []
        return [job for job in map(_parse, lines) if job.waits and job.reference in references]
    return []


def read_some(commands: Commands, job_ids: Collection[str]) -> list[Job]:
    with suppress(Refused):  # the only one asked for is unknown
        return list(map(_parse, _read_lines(commands, f"--jobs={','.join(job_ids)}")))
    return []


def _read_lines(commands: Commands, *which: str) -> list[str]:
    separator, end = new_separator(), new_separator()
    fields = ",".join([*(f"{field}:{separator}" for field in _FIELDS[:-1]), f"{_FIELDS[-1]}:{end}"])
    options = ("--all", "--noheader", "--states=all", "--sort=i", f"--Format={fields}")
    output = commands.run("squeue", *options, *which)
    # No field can hold a NUL, and with it a line reads the same at every look.
    lines = output.replace(separator, "\0").split(f"{end}\n")
    if lines.pop().strip():
        raise Unavailable(_GARBLED)
    return lines


def _parse(line: str) -> Job:
    fields = line.split("\0")
    if len(fields) != len(_FIELDS):
        raise Unavailable(_GARBLED)
    return Job._make(fields)


def read_exclusions(commands: Commands, job_ids: Collection[str]) -> dict[str, str]:
    """The nodes that each of these jobs excludes. The format that gives all other fields lacks this one."""
    listing = ("squeue", "--all", "--noheader", "--sort=i", "--format=%A %x")
    lines = []
    if len(job_ids) > _MOST_ASKED_SINGLY:
        lines = commands.run(*listing).splitlines()
    else:
        for job_id in job_ids:
            with suppress(Refused):  # it has gone
                lines += commands.run(*listing, f"--jobs={job_id}").splitlines()
    found = {job_id: nodes for job_id, _, nodes in (line.partition(" ") for line in lines)}
    return {job_id: found.get(job_id, "") for job_id in job_ids}
