"""`status` and `events`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.views.pool import EventInfo, PoolStatus
from gpupool.mcp.answers import Answer, recast, trimmed
from gpupool.mcp.arguments import Limit, Project, Word

_EVENTS_SEARCHED = 10_000


@dataclass(frozen=True, kw_only=True)
class Status(Answer, PoolStatus):
    pass


@dataclass(frozen=True, kw_only=True)
class Events(Answer):
    events: list[EventInfo]
    searched: int
    search_was_cut: bool


@dataclass(frozen=True)
class PoolTools:
    client: Client

    def status(
        self, team: Annotated[Word | None, Field(description="Only this team's quotas.")] = None
    ) -> Status:
        """The pool now: GPUs used, free, unavailable and on standby (idle in a guarantee, and never lent),
        counts of jobs, guarantees, each team's quota and use by GPU type, and warnings. The busiest teams
        come first. What a team uses beyond its quota is `borrowed`, and can be taken back.
        """
        status = self.client.status()
        teams = [one for one in status.teams if team in (None, one.name)]
        answer = recast(
            Status,
            status,
            teams=sorted(teams, key=lambda one: (-one.in_use, -one.quota)),
            guarantees=sorted(status.guarantees, key=lambda one: (one.held - one.gpus, -one.gpus)),
        )
        return trimmed(answer, {"teams": 30, "guarantees": 20, "warnings": 20, "further_gateways": 10})

    def events(
        self,
        workload: Annotated[Word | None, Field(description="Only this job's or endpoint's.")] = None,
        project: Project = None,
        subject: Annotated[Word | None, Field(description="Only about this, like a node's name.")] = None,
        kind: Annotated[Word | None, Field(description="Only of this kind, like `evicted`.")] = None,
        after: Annotated[
            int | None, Field(ge=0, description="An event's id: those that follow it, oldest first.")
        ] = None,
        limit: Limit = 30,
    ) -> Events:
        """What happened, and who did it: starts, ends, evictions and their causes, faults, repairs and
        changes of policy. Newest first, unless `after` is given. It searches 10,000 events at most.
        """
        workload_id = None if workload is None else self.client.show(workload, project=project).id
        searched = self.client.events(after=after, limit=_EVENTS_SEARCHED, workload_id=workload_id)
        found = [one for one in searched if subject in (None, one.subject) and kind in (None, one.kind)]
        answer = Events(
            events=found[::-1] if after is None else found,
            searched=len(searched),
            search_was_cut=len(searched) == _EVENTS_SEARCHED,
        )
        return trimmed(answer, {"events": limit})
