"""The jobs that others submitted, in the pool's terms."""

import re
from collections.abc import Collection, Mapping

from gpupool.domain.clusters import slurm_names
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX, ForeignJob, Resistance
from gpupool.domain.node import Placement
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.notation import (
    expand_numbers,
    is_nothing,
    parse_gres,
    parse_time_ms,
    parse_tres,
)
from gpupool.engines.slurm.observing.layout import Layout
from gpupool.engines.slurm.observing.queue import Job, read_exclusions
from gpupool.runner.loop import now_ms

_MAX_NAME_CHARS = 200
# By default Slurm may take 3 s to look at a new job. On a busy cluster some never get a reason.
_JUDGED_WITHIN_MS = 5000


def references_of(job: Job, of_interest: Collection[str]) -> list[str]:
    """Of an array's waiting tasks, which share one line: the first, and those that are of interest."""
    array, is_range, tasks = job.reference.partition("_[")
    if not is_range:
        return [job.reference]
    tasks = tasks.partition("%")[0]
    wanted = [one for one in of_interest if one.startswith(f"{array}_")]
    numbers = {f"{array}_{number}" for number in expand_numbers(tasks)} if wanted else set()
    first = re.match("[0-9]*", tasks)
    return list(dict.fromkeys([f"{array}_{first[0] if first else ''}", *(numbers.intersection(wanted))]))


def _by_reference(jobs: list[Job], of_interest: Collection[str]) -> dict[str, Job]:
    lines = {job.reference: job for job in jobs}
    for line in [lines.pop(reference) for reference in list(lines) if "[" in reference]:
        for reference in references_of(line, of_interest):
            lines.setdefault(reference, line._replace(reference=reference))
    return lines


class ForeignView:
    """Remembers each line's meaning, so that a long queue costs little more than reading it."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._layout: Layout | None = None
        self._meanings: dict[str, ForeignJob | None] = {}
        self._unjudged: set[str] = set()
        """Their meanings change with time alone."""
        self._exclusions: dict[str, str] = {}
        self.lines: dict[str, Job] = {}
        """Of the last look, by reference."""

    def look(
        self,
        jobs: list[Job],
        held: Mapping[str, tuple[Placement, ...]],
        layout: Layout,
        pinned: Collection[str],
    ) -> dict[str, ForeignJob]:
        if layout is not self._layout:
            self._layout, self._meanings = layout, {}
        lines = _by_reference(jobs, pinned)
        earlier, known, unjudged = self.lines.get, self._meanings, self._unjudged
        changed = [
            job
            for reference, job in lines.items()
            if reference not in known
            or reference in unjudged
            or ((line := earlier(reference)) is not job and line != job)
        ]
        if layout.managed_nodes:
            self._learn_exclusions(changed, jobs)
        self._unjudged = {job.reference for job in changed if _is_unjudged(job)}.difference(pinned)
        meanings = dict(known)
        for reference in known.keys() - lines.keys():
            del meanings[reference]
        for job in changed:
            if job.waits:
                meaning = self._waiting(job, layout, job.reference in pinned)
            elif job.id in held:
                meaning = _running(job, held[job.id], layout)
            else:
                meanings.pop(job.reference, None)
                continue
            # Backfill keeps changing its estimates, which is no news.
            if meaning != meanings.setdefault(job.reference, meaning):
                meanings[job.reference] = meaning
        self.lines, self._meanings = lines, meanings
        return {meaning.id: meaning for meaning in meanings.values() if meaning is not None}

    def _learn_exclusions(self, changed: list[Job], jobs: list[Job]) -> None:
        known = self._exclusions
        if new := {job.id for job in changed if job.waits and job.id not in known}:
            if len(known) > 2 * len(jobs):
                known = {job.id: known[job.id] for job in jobs if job.id in known}
            self._exclusions = known | read_exclusions(self._commands, new)

    def _waiting(self, job: Job, layout: Layout, is_pinned: bool) -> ForeignJob | None:
        """None for a job that wants no GPUs."""
        amounts = parse_tres(job.tres)
        nodes = max(1, next(iter(expand_numbers(job.node_count)), 1))
        per_node, per_job = parse_gres(job.gres_per_node), parse_gres(job.gres_per_job)
        total = amounts.gpus or sum(count for _, count in per_job)
        if not per_node:  # --gpus=N takes as many nodes as it needs
            nodes = max(nodes, -(-total // max(layout.gpus.values(), default=1)))
        gpus = sum(count for _, count in per_node) or -(-total // nodes)
        if not gpus:
            return None
        barred = layout.barred_for(job, nodes, self._exclusions.get(job.id, ""))
        # Until a job starts, its totals may leave out what it asked for each GPU.
        cpus, memory = (
            sum(n for _, n in parse_gres(text)) for text in (job.cpus_per_gpu, job.memory_per_gpu)
        )
        millicpus: int | None = max(-(-amounts.cpus // nodes), cpus * gpus) * 1000
        memory_mib: int | None = memory * gpus or -(-amounts.memory_mib // nodes)
        if job.oversubscribe == "NO":  # --exclusive
            usable = (layout.gpus[node] for node in layout.managed_nodes - barred)
            gpus, millicpus, memory_mib = max(gpus, max(usable, default=0)), None, None
        named = amounts.gpu_type or next((name for name, _ in (*per_node, *per_job) if name), None)
        # The policy cannot tell which nodes would satisfy these, so it evicts nothing for them.
        conditions = (job.features, job.licenses, job.leader_id)
        is_plain = all(map(is_nothing, conditions)) and (is_pinned or not job.required_nodes)
        has_our_limit = job.account.startswith(slurm_names.PREFIX)
        return _described(job, layout, nodes, gpus)._replace(
            gpu_type=named and named.lower(),
            millicpus=millicpus,
            memory_mib=memory_mib,
            reason=job.reason,
            needs_only_room=is_plain
            and not job.is_in_sites_reservation
            and job.reference not in self._unjudged
            and barred != layout.managed_nodes
            and job.needs_only_room(has_our_limit),
            barred=barred,
            is_vetted=job.is_vetted,
        )


def _is_unjudged(job: Job) -> bool:
    """Slurm may yet find that more than room keeps it waiting."""
    is_unexplained = job.state == "PD" and job.reason == "None"
    return is_unexplained and now_ms() - (parse_time_ms(job.submit_time) or 0) < _JUDGED_WITHIN_MS


def _running(job: Job, placements: tuple[Placement, ...], layout: Layout) -> ForeignJob:
    gpus = -(-sum(len(one.gpus) for one in placements) // len(placements))
    started_ms = parse_time_ms(job.start_time)
    return _described(job, layout, len(placements), gpus)._replace(
        started_ms=started_ms, placements=placements
    )


def _described(job: Job, layout: Layout, nodes: int, gpus: int) -> ForeignJob:
    if not any(map(layout.stewardship.covers, job.partitions.split(","))) or job.is_in_sites_reservation:
        resistance = Resistance.TOTAL
    elif can_requeue(job) and is_nothing(job.leader_id):
        resistance = Resistance.NONE
    else:
        resistance = Resistance.LAST_RESORT
    return ForeignJob(
        id=FOREIGN_PREFIX + job.reference,
        name=job.name[:_MAX_NAME_CHARS],
        unix_user=job.user,
        account="" if is_nothing(job.account) else job.account,
        qos=job.qos,
        submitted_ms=parse_time_ms(job.submit_time) or 0,
        restarts=int(job.restarts) if job.restarts.isdigit() else 0,
        resistance=resistance,
        nodes=nodes,
        gpus=gpus,
        gpu_type=None,
        millicpus=None,
        memory_mib=None,
    )


def can_requeue(job: Job) -> bool:
    return job.is_batch != "0" and job.may_requeue != "0"
