"""Answers stay small on 4,096 GPUs with 20,000 waiting jobs. The pool's views are made up here."""

from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest

from gpupool.domain.views import pool as views
from gpupool.domain.views.nodes import FaultInfo, NodeDetail
from gpupool.domain.views.usage import GROUPINGS
from gpupool.mcp.answers import MOST_CHARACTERS, compact
from gpupool.mcp.catalog import server_for
from gpupool.mcp.tools.usage import Grouping
from gpupool.mcp.tools.waiting import MEANINGS
from gpupool.policy.plan import Obstacle
from tests.support.assistant import assistant_of

START = datetime(2026, 3, 1, tzinfo=UTC)
BLANKS = {str: "", int: 0, float: 0.0, bool: False, datetime: START}


def view(kind, /, **given):
    blanks = {
        one.name: [] if str(one.type).startswith("list") else BLANKS.get(one.type) for one in fields(kind)
    }
    return kind(**blanks | given)


def node(number):
    state, health = {400: ("down", "faulty"), 300: ("ready", "warned")}.get(number, ("ready", "healthy"))
    return view(views.NodeInfo, name=f"node-{number}", state=state, health=health, gpus=8, gpu_type="h100")


class LargePool:
    def __init__(self):
        job = vars(view(views.WorkloadInfo, state="waiting", reason_code="capacity", team="team-7", gpus=8))
        self._jobs = [
            views.WorkloadInfo(
                **job
                | {"id": f"job-{number}", "priority": "low" if number % 2 else "normal"}
                | {"submitted_at": START + timedelta(seconds=number), "reason": "no room, " * 60}
            )
            for number in range(20_000)
        ]

    def status(self):
        teams = [view(views.TeamInfo, name=f"team-{n}", in_use=n, borrowed=n) for n in range(300)]
        return view(views.PoolStatus, teams=teams)

    def workloads(self, **_):
        return self._jobs

    def show(self, name, project):
        placements = [views.PlacementInfo(node=f"node-{n}", gpus=list(range(8))) for n in range(512)]
        runs = [view(views.RunInfo, attempt=n + 1, placements=placements) for n in range(100)]
        spec = {"command": "x" * 100_000, "env": {f"V{n}": "y" * 2000 for n in range(1000)}}
        return view(views.WorkloadDetail, **vars(self._jobs[int(name)]), runs=runs, spec=spec)

    def events(self, limit, **_):
        return [view(views.EventInfo, id=number) for number in range(limit)]

    def nodes(self):
        return [node(number) for number in range(512)]

    def node(self, name):
        finding = view(FaultInfo, evidence=["Xid 79 " * 500] * 50)
        return view(NodeDetail, name=name, findings=[finding] * 100)


@pytest.fixture(scope="module")
def ask():
    def ask(tool, **arguments):
        answer = assistant.ask(tool, **arguments)
        assert len(compact(answer)) <= MOST_CHARACTERS
        return answer

    with assistant_of(server_for(LargePool(), allow_changes=False)) as assistant:
        yield ask


@pytest.mark.parametrize("limit", [20, 100])
def test_workloads_that_are_listed_and_left_out_add_up(ask, limit):
    answer = ask("list_workloads", limit=limit)
    assert len(answer["workloads"]) + answer["left_out"]["workloads"] == answer["matching"] == 20_000
    assert answer["workloads"][0]["id"] == "job-19999"


def test_a_wait_counts_all_who_wait(ask):
    around = ask("why_waiting", workload="201")["circumstances"]
    assert around["waiting_at_higher_priority"] == {"jobs": 10_000, "gpus": 80_000}
    assert around["waiting_longer_at_same_priority"] == {"jobs": 100, "gpus": 800}
    assert (around["room"][0]["gpus"], around["room"][0]["nodes_not_ready"]) == (4096, 1)
    assert around["other_teams_borrowing"][0]["name"] == "team-299"


def test_a_wide_job_with_many_runs_and_a_huge_spec(ask):
    answer = ask("show_workload", workload="0")
    assert [run["attempt"] for run in answer["runs"]] == [100, 99, 98, 97, 96]
    assert answer["left_out"] == {"runs": 95, "runs.placements": 5 * 496, "spec.env": 975}
    assert answer["spec"]["command"].endswith("[99040 more characters]")


def test_what_matters_most_is_kept(ask):
    assert ask("status")["teams"][0]["name"] == "team-299"
    nodes = ask("list_nodes", limit=3)
    assert [one["name"] for one in nodes["nodes"]] == ["node-400", "node-300", "node-0"]
    assert (nodes["needing_attention"], nodes["left_out"]) == (2, {"nodes": 509})
    events = ask("events")
    assert (events["events"][0]["id"], events["search_was_cut"]) == (9999, True)
    health = ask("node_health", node="node-400")
    assert len(health["findings"]) + health["left_out"]["findings"] == 100


def test_the_tools_know_every_reason_code_and_grouping():
    assert set(Obstacle) <= set(MEANINGS)
    assert {"pool", *get_args(Grouping)} == set(GROUPINGS)
