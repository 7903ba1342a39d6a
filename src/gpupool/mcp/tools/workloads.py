"""`list_workloads` and `show_workload`."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.priority import Priority
from gpupool.domain.states import WorkloadState
from gpupool.domain.views.pool import EventInfo, WorkloadDetail, WorkloadInfo
from gpupool.mcp.answers import Answer, recast, trimmed
from gpupool.mcp.arguments import Limit, Offset, Project, Word, Workload

_ENDED_SEARCHED = 10_000
_ENDED = (WorkloadState.SUCCEEDED, WorkloadState.FAILED, WorkloadState.STOPPED)
_EVENTS_SHOWN = 10
_MOST_SHOWN = {"runs": 5, "runs.placements": 16, "spec.env": 25}


@dataclass(frozen=True, kw_only=True)
class Workloads(Answer):
    matching: int
    by_state: dict[str, int]
    by_reason_code: dict[str, int]
    workloads: list[WorkloadInfo]
    search_was_cut: bool
    virtual: bool


@dataclass(frozen=True, kw_only=True)
class ShownWorkload(Answer, WorkloadDetail):
    latest_events: list[EventInfo]
    virtual: bool


@dataclass(frozen=True)
class WorkloadTools:
    client: Client

    def list_workloads(
        self,
        state: WorkloadState | None = None,
        kind: Literal["job", "endpoint"] | None = None,
        project: Word | None = None,
        team: Word | None = None,
        user: Word | None = None,
        priority: Priority | None = None,
        reason_code: Word | None = None,
        name_contains: Word | None = None,
        include_ended: Annotated[
            bool, Field(description="Also the last 10,000 that ended. A `state` like `failed` implies it.")
        ] = False,
        order: Annotated[
            Literal["newest", "oldest", "most_gpus"], Field(description="Age is since submission.")
        ] = "newest",
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Workloads:
        """Live jobs and endpoints that match every filter given. `matching`, `by_state` and `by_reason_code`
        count them all, also those that are not listed. `gpus` is in total.
        """
        ended = _ENDED_SEARCHED if include_ended or state in _ENDED else 0
        searched = self.client.workloads(ended=ended, project=project)
        asked = {"state": state, "kind": kind, "team": team, "user": user, "priority": priority}
        wanted = {key: value for key, value in (asked | {"reason_code": reason_code}).items() if value}
        found = [
            one
            for one in (searched[::-1] if order == "newest" else searched)
            if all(getattr(one, key) == value for key, value in wanted.items())
            and (name_contains or "").lower() in one.name.lower()
        ]
        if order == "most_gpus":
            found.sort(key=lambda one: -one.gpus)
        answer = Workloads(
            matching=len(found),
            by_state=dict(Counter(one.state for one in found)),
            by_reason_code=dict(Counter(one.reason_code for one in found if one.reason_code)),
            workloads=found[offset:],
            search_was_cut=sum(one.ended_at is not None for one in searched) >= _ENDED_SEARCHED,
            virtual=self.client.status().virtual,
        )
        return trimmed(answer, {"workloads": limit})

    def show_workload(self, workload: Workload, project: Project = None) -> ShownWorkload:
        """One job or endpoint: its state and reason, its latest runs and events (newest first), how busy it
        kept its GPUs, and an endpoint's traffic. `spec` is null outside the user's own projects.
        """
        detail = self.client.show(workload, project=project)
        answer = recast(
            ShownWorkload,
            detail,
            runs=detail.runs[::-1],
            latest_events=self.client.events(limit=_EVENTS_SHOWN, workload_id=detail.id)[::-1],
            virtual=self.client.status().virtual,
        )
        return trimmed(answer, _MOST_SHOWN)
