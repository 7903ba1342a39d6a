"""`why_waiting`: the scheduler's reason, and the facts around it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gpupool.client.client import Client
from gpupool.domain.priority import Priority
from gpupool.domain.states import WorkloadState
from gpupool.domain.views.pool import GuaranteeInfo, NodeInfo, TeamInfo, WorkloadDetail, WorkloadInfo
from gpupool.mcp.answers import Answer, recast, trimmed
from gpupool.mcp.arguments import Project, Workload

MEANINGS = {
    "queued": "The scheduler has not dealt with it yet.",
    "starting": "Nothing blocks it: it is on its way, and not yet running or ready.",
    "capacity": "There is no room for it, and it may not evict enough other work.",
    "evicting": "Other work is leaving its GPUs, and has a grace period to save.",
    "min_runtime": "It may reclaim GPUs that other teams have borrowed, once those runs are old enough.",
    "team_limit": "Its team would hold more GPUs than its limit, however many are free.",
    "held_for_other_job": "The free GPUs are being collected for a job that has waited too long.",
    "guarantee_moving": "Room is being made for a block of its guarantee.",
    "observe_mode": "It would evict other work, but the policy's `eviction.mode` is `observe`.",
    "cluster_queue": "Slurm holds it back for the reason given, or has room and decides when it starts.",
    "never_fits": "The pool or its policy has changed since it was accepted, and now it cannot start.",
    "backoff": "It pauses after runs that failed or were lost. Its log may say why they did.",
    "secret_unusable": "A secret that it names cannot be decrypted, and must be set again.",
    "engine_unavailable": "The pool cannot reach the engine that starts work.",
}
_ASKED_FOR = ("nodes", "gpus", "cpus", "memory", "time_limit", "replicas")


@dataclass(frozen=True, kw_only=True)
class Room:
    gpu_type: str
    gpus: int
    free_gpus: int
    most_free_on_one_node: int
    wholly_free_nodes: int
    free_gpus_on_spares: int
    nodes_not_ready: int


@dataclass(frozen=True, kw_only=True)
class Waiting:
    jobs: int
    gpus: int


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    asks_for: dict[str, Any] | None
    team_quotas: list[TeamInfo]
    guarantee: GuaranteeInfo | None
    room: list[Room]
    other_teams_borrowing: list[TeamInfo]
    waiting_at_higher_priority: Waiting
    waiting_longer_at_same_priority: Waiting
    pool_warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class WhyWaiting(Answer):
    is_waiting: bool
    workload: WorkloadInfo
    meaning: str | None
    circumstances: Circumstances | None
    virtual: bool


@dataclass(frozen=True)
class WaitingTools:
    client: Client

    def why_waiting(self, workload: Workload, project: Project = None) -> WhyWaiting:
        """Why a job, or a replica of an endpoint, has not started. `workload.reason` and `reason_code` are
        the scheduler's own verdict, and `meaning` explains the code. `circumstances` has what it asks for
        on each node (null outside the user's projects), its team's quotas, the room by GPU type, and other
        waiting jobs of any GPU type. Those are no place in a line: within a priority, the team furthest
        under its quota goes first, and small jobs may pass blocked ones. No start time is known, so promise
        none. Spare nodes take only low priority.
        """
        detail, status = self.client.show(workload, project=project), self.client.status()
        is_waiting = detail.ended_at is None and detail.reason_code in MEANINGS
        borrowers = [one for one in status.teams if one.borrowed and one.name != detail.team]
        circumstances = None
        if is_waiting:
            higher, older = _rivals(detail, self.client.workloads())
            circumstances = Circumstances(
                asks_for=detail.spec and {key: detail.spec[key] for key in _ASKED_FOR if key in detail.spec},
                team_quotas=[one for one in status.teams if one.name == detail.team],
                guarantee=next((one for one in status.guarantees if one.name == detail.guarantee), None),
                room=_room(self.client.nodes()),
                other_teams_borrowing=sorted(borrowers, key=lambda one: -one.borrowed),
                waiting_at_higher_priority=higher,
                waiting_longer_at_same_priority=older,
                pool_warnings=status.warnings,
            )
        answer = WhyWaiting(
            is_waiting=is_waiting,
            workload=recast(WorkloadInfo, detail),
            meaning=MEANINGS.get(detail.reason_code or "") if is_waiting else None,
            circumstances=circumstances,
            virtual=status.virtual,
        )
        return trimmed(answer, {"circumstances.other_teams_borrowing": 10, "circumstances.pool_warnings": 10})


def _rivals(own: WorkloadDetail, live: list[WorkloadInfo]) -> tuple[Waiting, Waiting]:
    # A job that is starting has its GPUs already.
    waiting = [one for one in live if one.state == WorkloadState.WAITING and one.reason_code != "starting"]
    above = {one for one in Priority if one.level > Priority(own.priority).level}
    return (
        _total(one for one in waiting if one.priority in above),
        _total(
            one for one in waiting if one.priority == own.priority and one.submitted_at < own.submitted_at
        ),
    )


def _total(jobs: Iterable[WorkloadInfo]) -> Waiting:
    sizes = [one.gpus for one in jobs]
    return Waiting(jobs=len(sizes), gpus=sum(sizes))


def _room(nodes: list[NodeInfo]) -> list[Room]:
    by_type = defaultdict(list)
    for node in nodes:
        by_type[node.gpu_type].append(node)
    return [_room_of(gpu_type, alike) for gpu_type, alike in by_type.items()]


def _room_of(gpu_type: str, nodes: list[NodeInfo]) -> Room:
    ready = [node for node in nodes if node.state == "ready"]
    spares = [node for node in nodes if node.state == "spare"]
    return Room(
        gpu_type=gpu_type,
        gpus=sum(node.gpus for node in nodes),
        free_gpus=sum(node.gpus_free for node in ready),
        most_free_on_one_node=max((node.gpus_free for node in ready), default=0),
        wholly_free_nodes=sum(node.gpus_free == node.gpus for node in ready),
        free_gpus_on_spares=sum(node.gpus_free for node in spares),
        nodes_not_ready=len(nodes) - len(ready) - len(spares),
    )
