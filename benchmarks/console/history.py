"""A generated month of jobs and node faults, written through the store's own commit."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from gpupool.domain.event import POOL_ACTOR, Event
from gpupool.domain.node import Node, Placement
from gpupool.domain.priority import Priority
from gpupool.domain.run import Outcome, Run
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.units import MINUTE_MS
from gpupool.domain.workload import Workload
from gpupool.home import Home
from gpupool.ledger.record.facts import Entry, LossFact, NodeFact, RunFact
from gpupool.store.changes import Changes
from gpupool.store.store import Store

TEAMS = ("research", "product", "platform", "vision", "speech", "safety", "robotics", "search")
PROJECTS = {
    f"{team}-{kind}": team for kind in ("main", "evals", "data", "next", "ablations") for team in TEAMS
}
USERS = 200
KINDS = ("pretrain", "finetune", "sweep", "evaluate", "distill")

_JOBS_A_COMMIT = 5000
_FAULT_SHARE = 0.002
_FAULTS = (("xid-79", "reboot"), ("xid-48", "reset"), ("xid-74", "reboot"), ("node-lost", "replace"))


def owner(dice: random.Random) -> tuple[str, str]:
    """A project and a user. A few users do most of the work."""
    user = int(USERS * dice.random() ** 2.5)
    return list(PROJECTS)[user % len(PROJECTS)], f"user{user}"


def store_history(home: Home, jobs: int, start_ms: int, end_ms: int) -> None:
    store = Store(home.database)
    snapshot = store.load()
    store.commit(Changes(policy=snapshot.policy), start_ms)
    store.commit(
        Changes(entries=[Entry(start_ms, f"node/{one.name}", in_service(one)) for one in snapshot.nodes]),
        end_ms,
    )
    records = jobs_on(snapshot.nodes, jobs, start_ms, end_ms)
    while batch := list(islice(records, _JOBS_A_COMMIT)):
        changes = Changes()
        for workload, run, entries, events in batch:
            changes.workloads[workload.id], changes.runs[run.id] = workload, run
            changes.entries += entries
            changes.events += events
        store.commit(changes, end_ms)
    store.close()


def in_service(node: Node) -> NodeFact:
    return NodeFact(node.gpu_ids, node.gpu_type, "up", node.virtual)


def jobs_on(
    nodes: list[Node], count: int, start_ms: int, end_ms: int, gpu_counts: tuple[int, ...] = (8, 8, 8, 6)
) -> Iterator[tuple[Workload, Run, list[Entry], list[Event]]]:
    """On each node they follow each other. A few end in a fault."""
    dice, spec = (
        random.Random(1),
        JobSpec.model_validate({"kind": "job", "command": "torchrun train.py", "gpus": 8}),
    )
    slot_ms = (end_ms - start_ms) // -(-count // len(nodes))
    for number in range(count):
        turn, node = number // len(nodes), nodes[number % len(nodes)]
        began_ms = start_ms + turn * slot_ms + dice.randrange(slot_ms // 50)
        busy_share = 0.72 if (began_ms // 86_400_000 + 3) % 7 > 4 else 0.93
        ended_ms = began_ms + int(slot_ms * dice.uniform(busy_share - 0.15, busy_share))
        (project, user), name, job_id = owner(dice), f"{dice.choice(KINDS)}-{number}", f"j-{number:012x}"
        team, gpus, has_failed = PROJECTS[project], dice.choice(gpu_counts), dice.random() < 0.08
        state = WorkloadState.FAILED if has_failed else WorkloadState.SUCCEEDED
        job = Workload(
            job_id, name, project, team, user, user, Priority.NORMAL, spec, {}, began_ms, attempts=1
        )
        job = replace(job, ended_ms=ended_ms, final_state=state, exit_code=int(has_failed))
        seats = (Placement(node.name, tuple(range(gpus)), 0, 0),)
        run = Run(
            f"{job_id}-1", job_id, job_id, 1, 1, team, job.priority, None, node.gpu_type, seats, began_ms
        )
        run = replace(
            run, started_ms=began_ms, ended_ms=ended_ms, outcome=Outcome(state), exit_code=job.exit_code
        )
        whose = node.gpu_type, name, project, team, user
        entries = _span(f"run/{run.id}", RunFact(node.gpu_ids[:gpus], *whose), began_ms, ended_ms)
        events = [
            Event(began_ms, "submitted", user, name, f"job of project {project}: {gpus} GPUs", job_id),
            Event(began_ms, "started", POOL_ACTOR, name, f"run 1 on {gpus} GPUs of {node.name}", job_id),
            Event(ended_ms, state, POOL_ACTOR, name, f"exit status {job.exit_code}", job_id),
        ]
        if dice.random() < _FAULT_SHARE:
            cause, stage = dice.choice(_FAULTS)
            down = replace(in_service(node), condition="down", stage=stage, cause=cause)
            back_ms = ended_ms + slot_ms // 25
            entries += (
                Entry(ended_ms, f"node/{node.name}", down),
                Entry(back_ms, f"node/{node.name}", in_service(node)),
            )
            unsaved_ms = max(began_ms, ended_ms - 30 * MINUTE_MS)
            entries += _span(f"loss/{run.id}", LossFact(gpus, *whose, "fault"), unsaved_ms, ended_ms)
        yield job, run, entries, events


def _span(subject: str, fact: RunFact | LossFact, start_ms: int, end_ms: int) -> list[Entry]:
    return [Entry(start_ms, subject, fact), Entry(end_ms, subject, None)]
