"""Which GPUs, CPUs and memory each running job holds. Slurm is asked once for each run."""

import re
from collections.abc import Mapping

from gpupool.domain.node import Placement
from gpupool.engines.slurm.carried.seats import Seats
from gpupool.engines.slurm.commands import Commands, Refused, new_separator
from gpupool.engines.slurm.notation import expand_hosts, expand_numbers, parse_time_ms
from gpupool.engines.slurm.observing.queue import Job

_DETAIL_BLOCK = re.compile(r"\n +Socks/Node=.*\n(?: +JOB_GRES=.*\n)?((?: +Nodes=.*\n)+)")
_DETAIL = re.compile(r"Nodes=(\S+) CPU_IDs=(\S*) Mem=([0-9]{1,20}) GRES=(\S*)")
_INDICES = re.compile(r"(?:^|,)gpu[^,(]*(?:\(null\)[^,(]*)?\(IDX:([^)]*)\)")


class Holdings:
    def __init__(self, commands: Commands, seats: Seats) -> None:
        self._commands = commands
        self._seats = seats
        self._known: dict[tuple[str, str, str], tuple[Placement, ...]] = {}

    def of(self, running: list[Job], gpus: Mapping[str, int]) -> dict[str, tuple[Placement, ...]]:
        """By job id, on GPU nodes only. A job that has ended meanwhile is left out."""
        keys = {
            (job.id, job.start_time, job.node_list): job
            for job in running
            if any(node in gpus for node in expand_hosts(job.node_list))
        }
        known = {key: self._known[key] for key in keys if key in self._known}
        new = [key for key in keys if key not in known]
        for key, text in zip(new, self._describe([keys[key] for key in new]), strict=True):
            if placements := parse_placements(text, keys[key], gpus):
                known[key] = placements
                for one in placements:
                    self._seats.note(key[0], one.node, parse_time_ms(key[1]) or 0, one.gpus)
        self._known = known
        return {key[0]: placements for key, placements in known.items()}

    def _describe(self, jobs: list[Job]) -> list[str]:
        if not jobs:
            return []
        # One process for all. `show hostnames` prints its argument back, which parts the answers.
        separator = new_separator().strip("~")
        # An array's last task has the array's own id, which would show every task.
        references = (job.reference if "_" in job.reference else job.id for job in jobs)
        script = "".join(f"show job {one}\nshow hostnames {separator}\n" for one in references)
        try:
            output = self._commands.run("scontrol", "--details", stdin=script)
        except Refused as refusal:
            output = refusal.output
        answers = re.split(f"(?m)^(?:scontrol: )*{separator}$", output)
        return (answers + [""] * len(jobs))[: len(jobs)]


def parse_placements(text: str, job: Job, gpus: Mapping[str, int]) -> tuple[Placement, ...]:
    """The job's name comes before the details, and its comment after: either can imitate them."""
    head = re.search(f"JobId={job.id} (?:[A-Za-z]+=\\S+ )*?JobName={re.escape(job.name)}(?=\n)", text)
    block = head and _DETAIL_BLOCK.search(text, head.end())
    if not head or not block or f" StartTime={job.start_time} " not in text[head.end() : block.start()]:
        return ()
    found = {}
    for hosts, cpus, memory, gres in _DETAIL.findall(block[1]):
        indices = expand_numbers(",".join(_INDICES.findall(gres)))
        for node in filter(gpus.__contains__, expand_hosts(hosts)):
            held = tuple(index for index in indices if index < gpus[node])
            found[node] = Placement(node, held, len(expand_numbers(cpus)) * 1000, int(memory))
    return tuple(found[node] for node in expand_hosts(job.node_list) if node in found)
