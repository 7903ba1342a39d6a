"""The jobs that others submitted, in the pool's terms."""

import re
from collections.abc import Collection, Mapping

from gpupool.domain import slurm_names
from gpupool.domain.foreign_job import FOREIGN_PREFIX, ForeignJob, Resistance
from gpupool.domain.node import Placement
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.inventory import Layout
from gpupool.engines.slurm.notation import (
    expand_hosts,
    expand_numbers,
    is_nothing,
    parse_gres,
    parse_time_ms,
    parse_tres,
)
from gpupool.engines.slurm.queue import Job, read_exclusions

_MAX_NAME_CHARS = 200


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


class ForeignView:
    """Remembers each line's meaning, so that a long queue costs little more than reading it."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._layout: Layout | None = None
        self._known: dict[Job, ForeignJob | None] = {}
        self._exclusions: dict[str, str] = {}
        self._barred: dict[tuple[str, str], frozenset[str]] = {}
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
            self._layout, self._known, self._barred = layout, {}, {}
        if layout.managed_nodes and any(job.state == "PD" and job.id not in self._exclusions for job in jobs):
            self._exclusions = {job.id: "" for job in jobs} | read_exclusions(self._commands)
        known: dict[Job, ForeignJob | None] = {}
        foreign, self.lines = {}, {}
        for line in jobs:
            is_range = "[" in line.reference
            for job in (
                [line._replace(reference=one) for one in references_of(line, pinned)] if is_range else [line]
            ):
                self.lines[job.reference] = job
                if job in self._known:
                    meaning = known[job] = self._known[job]
                elif job.waits:
                    meaning = known[job] = self._waiting(job, layout, job.reference in pinned)
                elif job.id in held:
                    meaning = known[job] = _running(job, held[job.id], layout)
                else:
                    continue
                if meaning is not None:
                    foreign[meaning.id] = meaning
        self._known = known
        return foreign

    def _waiting(self, job: Job, layout: Layout, is_pinned: bool) -> ForeignJob | None:
        """None for a job that wants no GPUs."""
        amounts = parse_tres(job.tres)
        nodes = max(1, next(iter(expand_numbers(job.node_count)), 1))
        per_node, per_job = parse_gres(job.gres_per_node), parse_gres(job.gres_per_job)
        total = amounts.gpus or sum(count for _, count in per_job)
        gpus = sum(count for _, count in per_node) or -(-total // nodes)
        if not gpus:
            return None
        barred = self._barred_for(job, layout)
        millicpus: int | None = -(-amounts.cpus // nodes) * 1000
        memory_mib: int | None = -(-amounts.memory_mib // nodes)
        if job.oversubscribe == "NO":  # --exclusive
            usable = (layout.gpus[node] for node in layout.managed_nodes - barred)
            gpus, millicpus, memory_mib = max(gpus, max(usable, default=0)), None, None
        named = amounts.gpu_type or next((name for name, _ in (*per_node, *per_job) if name), None)
        # The policy cannot tell which nodes would satisfy these, so it evicts nothing for them.
        conditions = (job.features, job.licenses, job.reservation, job.leader_id)
        is_plain = all(map(is_nothing, conditions)) and (is_pinned or not job.required_nodes)
        has_our_limit = job.account.startswith(slurm_names.PREFIX)
        return _described(job, layout, nodes, gpus)._replace(
            gpu_type=named and named.lower(),
            millicpus=millicpus,
            memory_mib=memory_mib,
            reason=job.reason,
            needs_only_room=is_plain
            and barred != layout.managed_nodes
            and job.needs_only_room(has_our_limit),
            barred=barred,
        )

    def _barred_for(self, job: Job, layout: Layout) -> frozenset[str]:
        key = job.partitions, self._exclusions.get(job.id, "")
        if key not in self._barred:
            managed = (name for name in job.partitions.split(",") if name in layout.managed_partitions)
            usable = {node for name in managed for node in layout.partitions[name]}
            self._barred[key] = layout.managed_nodes - usable.difference(expand_hosts(key[1]))
        return self._barred[key]


def _running(job: Job, placements: tuple[Placement, ...], layout: Layout) -> ForeignJob:
    gpus = -(-sum(len(one.gpus) for one in placements) // len(placements))
    started_ms = parse_time_ms(job.start_time)
    return _described(job, layout, len(placements), gpus)._replace(
        started_ms=started_ms, placements=placements
    )


def _described(job: Job, layout: Layout, nodes: int, gpus: int) -> ForeignJob:
    if not any(map(layout.stewardship.covers, job.partitions.split(","))) or not is_nothing(job.reservation):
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
