"""`list_nodes`, `node_health` and `reliability`."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.views.nodes import NodeDetail
from gpupool.domain.views.pool import NodeInfo
from gpupool.domain.views.reliability import ReliabilityReport
from gpupool.mcp.answers import Answer, recast, trimmed
from gpupool.mcp.arguments import End, Limit, Month, Node, Offset, Start, Word

State = Literal["down", "replacing", "testing", "draining", "unknown", "ready", "spare"]
Health = Literal["faulty", "warned", "unknown", "healthy"]

_TROUBLE_OF_STATE = {"down": 4, "replacing": 3, "unknown": 3, "testing": 2, "draining": 2}
_TROUBLE_OF_HEALTH = {"faulty": 5, "warned": 1}
_MOST_SHOWN = {"devices": 16, "hardware": 16, "findings": 15, "findings.evidence": 5, "remedies": 15}


@dataclass(frozen=True, kw_only=True)
class NodeRow:
    name: str
    state: str
    reason: str
    health: str
    health_reason: str
    gpu_type: str
    gpus: int
    gpus_free: int
    virtual: bool


@dataclass(frozen=True, kw_only=True)
class Nodes(Answer):
    matching: int
    needing_attention: int
    by_state: dict[str, int]
    by_health: dict[str, int]
    nodes: list[NodeRow]


@dataclass(frozen=True, kw_only=True)
class NodeHealth(Answer, NodeDetail):
    pass


@dataclass(frozen=True, kw_only=True)
class Reliability(Answer, ReliabilityReport):
    pass


@dataclass(frozen=True)
class NodeTools:
    client: Client

    def list_nodes(
        self,
        state: State | None = None,
        health: Health | None = None,
        gpu_type: Word | None = None,
        name_contains: Word | None = None,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Nodes:
        """Nodes that match every filter given. First come those that need attention: faulty, out of service,
        silent or warned. The counts are of all that match. A health of `unknown` was not measured, and does
        not mean healthy.
        """
        found = [
            node
            for node in self.client.nodes()
            if state in (None, node.state)
            and health in (None, node.health)
            and (gpu_type or node.gpu_type).lower() == node.gpu_type.lower()
            and (name_contains or "").lower() in node.name.lower()
        ]
        found.sort(key=lambda node: (-_trouble(node), node.health == "healthy"))
        answer = Nodes(
            matching=len(found),
            needing_attention=sum(_trouble(node) > 0 for node in found),
            by_state=dict(Counter(node.state for node in found)),
            by_health=dict(Counter(node.health for node in found)),
            nodes=[recast(NodeRow, node) for node in found[offset:]],
        )
        return trimmed(answer, {"nodes": limit})

    def node_health(self, node: Node) -> NodeHealth:
        """One node: what its monitor has found, with the evidence; the repair under way and what that waits
        for; its last test; the resets, reboots and replacements of the last week; and who holds each GPU.
        """
        return health_of(self.client.node(node))

    def reliability(
        self,
        start: Start = None,
        end: End = None,
        month: Month = None,
        job_gpus: Annotated[
            tuple[Annotated[int, Field(ge=1)], ...],
            Field(max_length=10, description="Sizes of jobs, to be told how often each should checkpoint."),
        ] = (),
        limit: Annotated[Limit, Field(description="At most so many causes, nodes and jobs.")] = 10,
    ) -> Reliability:
        """Faults in a period: the mean time between them (MTBF) and to repair them (MTTR), availability, the
        GPU-hours and money lost by cause, the worst nodes, and the jobs that lost most work. Without a
        fault, an MTBF is null.
        """
        report = self.client.reliability(start=start, end=end, month=month, job_gpus=job_gpus)
        most = dict.fromkeys(("causes", "worst_nodes", "jobs"), limit) | {"warnings": 20}
        return trimmed(recast(Reliability, report), most)


def health_of(detail: NodeDetail) -> NodeHealth:
    answer = recast(
        NodeHealth,
        detail,
        findings=sorted(detail.findings, key=lambda one: one.seen_at, reverse=True),
        remedies=sorted(detail.remedies, key=lambda one: one.time, reverse=True),
    )
    return trimmed(answer, _MOST_SHOWN)


def _trouble(node: NodeInfo) -> int:
    return _TROUBLE_OF_STATE.get(node.state, 0) + _TROUBLE_OF_HEALTH.get(node.health, 0)
