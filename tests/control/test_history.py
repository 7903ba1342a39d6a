from dataclasses import replace
from itertools import permutations

import pytest

from gpupool.control.books.history import entries_for, subjects_of, unended_jobs
from gpupool.domain.clusters.history import Allocation, History, Outage
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.node import Node
from gpupool.domain.specs.pool import PoolSpec
from gpupool.ledger.record.attribution import attribute
from gpupool.ledger.record.facts import BlockFact, Entry, LossFact, NodeFact, RunFact, clip, derive_spans

H = 3_600_000
NODES = {
    name: Node(name, "h100", tuple(f"{name}/{index}" for index in range(gpus)), 1, 1)
    for name, gpus in {"n1": 4, "n2": 2}.items()
}
TEAMS = {
    "research": {"projects": ["LLM"], "accounts": ["Lab-*", "chat"]},
    "product": {"projects": ["chat"], "accounts": ["lab-*", "web"]},
}
SPEC = PoolSpec.model_validate(
    {
        "teams": TEAMS,
        "users": {"ada": {"unix_user": "alice"}, "x": {"unix_user": "svc"}, "y": {"unix_user": "svc"}},
        "guarantees": {"prod": {"project": "chat", "gpus": 1}},
    }
)
JOB = Allocation("key", "7", "train", "alice", "web", 10 * H, 11 * H, None, ("n1",), 2, "h100", {})
TICKET = Ticket("t", "d", 1, "s", "tuned", "LLM", "research", "grace", "alice", None, False, 10 * H, "7")


class Ledger:
    def __init__(self, *conditions, joined_ms=0):
        """Each condition is an hour, and how n1 was from then on."""
        self.joined_ms = joined_ms
        self.closed_until_ms = 0
        self.entries = [
            Entry(hour * H, "node/n1", NodeFact(NODES["n1"].gpu_ids, "h100", condition))
            for hour, condition in conditions
        ]

    def take(self, *jobs, hours=(0, 99), outages=(), is_complete=True, spec=SPEC, nodes=NODES, tickets=()):
        history = History(hours[0] * H, hours[1] * H, jobs, outages, is_complete)
        for is_repeat in (False, True):
            spans = derive_spans(self.entries)
            recorded = [span for span in spans if span.subject in subjects_of(history)]
            overlapping = (span for _, _, span in clip(spans, history.start_ms, history.end_ms))
            recorded += [span for span in overlapping if isinstance(span.fact, NodeFact)]
            added = entries_for(history, spec, nodes, tickets, recorded, self.joined_ms, self._is_closed)
            assert not (is_repeat and added)
            self.entries += added
        return [span for span in derive_spans(self.entries) if not isinstance(span.fact, NodeFact)]

    def _is_closed(self, at_ms):
        return at_ms < self.closed_until_ms

    def conditions(self, subject="node/n1"):
        spans = derive_spans(self.entries)
        return [(span.start_ms / H, span.fact.condition) for span in spans if span.subject == subject]


@pytest.mark.parametrize(
    ("account", "unix_user", "owner"),
    [
        ("gpupool-llm", "alice", ("LLM", "research", "ada")),
        ("gpupool-guarantee-prod", "svc", ("chat", "product", "svc")),
        ("gpupool-removed", "bob", ("removed", "default", "bob")),
        ("llm", "bob", ("LLM", "research", "bob")),
        ("chat", "bob", ("chat", "product", "bob")),
        ("lab-7", "bob", ("lab-7", "research", "bob")),
        ("physics", "bob", ("physics", "default", "bob")),
        ("", "bob", ("default", "default", "bob")),
    ],
)
def test_attribution(account, unix_user, owner):
    assert attribute(SPEC, account, unix_user) == owner


def test_an_allocation_follows_what_is_last_said_of_it():
    ledger = Ledger()
    for start, end in [(11, None), (12, None), (12, 14), (12, 13), (12, 16), (12, None), (12, 15)]:
        (span,) = ledger.take(replace(JOB, start_ms=start * H, end_ms=end and end * H))
        assert (span.start_ms, span.end_ms) == (start * H, end and end * H)
    assert ledger.take(replace(JOB, start_ms=12 * H, end_ms=12 * H)) == []


def test_a_requeued_job_is_several_runs():
    again = replace(JOB, submitted_ms=12 * H, start_ms=13 * H)
    spans = Ledger().take(replace(JOB, end_ms=12 * H), again)
    assert (len(spans), unended_jobs(spans)) == (2, {("7", 12 * H)})


def test_a_run_whose_start_was_erased_does_not_stay_open():
    ledger = Ledger()
    ledger.take(JOB)
    assert ledger.take(replace(JOB, start_ms=12 * H, end_ms=12 * H)) == []


def test_seats_are_taken_when_they_turn_up_and_kept_when_forgotten():
    ledger = Ledger()
    assert ledger.take(JOB)[0].fact.gpu_ids == ("n1/?", "n1/?")
    assert ledger.take(replace(JOB, seats={"n1": (3, 1)}))[0].fact.gpu_ids == ("n1/1", "n1/3")
    assert ledger.take(JOB, nodes={})[0].fact.gpu_ids == ("n1/1", "n1/3")


@pytest.mark.parametrize(
    ("nodes", "gpus", "seats", "gpu_ids"),
    [
        ("n1 n2", 3, {}, "n1/? n1/? n2/?"),
        ("n1 n2", 6, {}, "n1/? n1/? n1/? n1/? n2/? n2/?"),
        ("n1 n2", 3, {"n1": (2,)}, "n1/2 n2/? n2/?"),
        ("cpu n2", 2, {}, "n2/? n2/?"),
        ("gone n2", 4, {}, "gone/? gone/? n2/? n2/?"),
        ("n2", 3, {}, "n2/? n2/? n2/?"),
        ("n1", 1, {"n1": (0, 1)}, "n1/?"),
        ("n1", 2, {"n1": (0,)}, "n1/? n1/?"),
    ],
)
def test_there_is_one_id_for_each_gpu(nodes, gpus, seats, gpu_ids):
    (span,) = Ledger().take(replace(JOB, nodes=tuple(nodes.split()), gpus=gpus, seats=seats))
    assert span.fact.gpu_ids == tuple(gpu_ids.split())


def test_a_name_stays_text_and_is_cut():
    name = "a|b\n'$(x)" * 50
    assert Ledger().take(replace(JOB, name=name))[0].fact.workload == name[:200]


def test_only_the_default_team_gives_way_to_a_later_policy():
    ledger = Ledger()
    moved = PoolSpec.model_validate({"teams": {"other": {"accounts": "web"}}})
    teams = [ledger.take(JOB, spec=spec)[0].fact.team for spec in (PoolSpec(), SPEC, moved, PoolSpec())]
    assert teams == ["default", "product", "product", "product"]


def test_a_closed_month_keeps_even_the_default_team():
    ledger = Ledger()
    ledger.take(JOB, spec=PoolSpec())
    ledger.closed_until_ms = 12 * H
    assert ledger.take(JOB)[0].fact.team == "default"


def test_a_plain_job_that_was_thrown_out_loses_its_whole_run_and_the_pools_own_is_left_to_the_loop():
    ledger, evicted = Ledger(), replace(JOB, end_ms=13 * H, lost_to="eviction")
    (loss,) = (span for span in ledger.take(evicted) if isinstance(span.fact, LossFact))
    assert (loss.start_ms, loss.end_ms, loss.fact.gpus, loss.fact.cause) == (11 * H, 13 * H, 2, "eviction")
    assert [type(span.fact) for span in ledger.take(evicted, tickets=[TICKET])] == [RunFact]


def test_a_ticket_that_turns_up_names_the_run():
    ledger = Ledger()
    ledger.take(JOB)
    (span,) = ledger.take(JOB, tickets=[TICKET])
    whose = "tuned", "LLM", "research", "grace"
    assert span.fact == RunFact(("n1/?", "n1/?"), "h100", *whose, None, False, TICKET.priority, 10 * H)


def test_a_holder_becomes_a_block_and_stays_one():
    ledger = Ledger()
    ledger.take(JOB)
    for tickets in ([replace(TICKET, is_block=True, guarantee="prod")], []):
        (span,) = ledger.take(JOB, tickets=tickets)
        assert span.fact == BlockFact(("n1/?", "n1/?"), "prod", "LLM", "research")


@pytest.mark.parametrize(
    "other", [{"unix_user": "bob"}, {"engine_id": "8"}, {"created_ms": 11 * H}, {"closed_ms": 9 * H}], ids=str
)
def test_the_ticket_of_another_job_is_not_taken(other):
    assert Ledger().take(JOB, tickets=[replace(TICKET, **other)])[0].fact.workload == "train"


def test_downtime_is_caught_up_within_the_period():
    ledger = Ledger((0, "up"), (2, "unknown"), (10, "up"), (12, "unknown"))
    outages = (Outage("n1", 4 * H, 5 * H), Outage("n2", 0, None), Outage("n1", 7 * H, None))
    ledger.take(outages=outages, is_complete=False)
    assert ledger.conditions() == [(0, "up"), (2, "unknown"), (10, "up"), (12, "unknown")]
    ledger.take(hours=(3, 8), outages=outages)
    middle = [(3, "up"), (4, "down"), (5, "up"), (7, "down")]
    assert ledger.conditions()[1:-2] == [(2, "unknown"), *middle, (8, "unknown")]
    ledger.take(outages=outages)
    assert ledger.conditions()[1:] == [(2, "up"), *middle, (8, "down"), (10, "up"), (12, "unknown")]


@pytest.mark.parametrize("windows", list(permutations([(0, 10), (10, 20), (20, 30), (30, 50)])))
def test_imported_history_puts_nodes_on_record_as_unknown_in_any_order(windows):
    ledger = Ledger((40, "up"), joined_ms=40 * H)
    jobs = [
        replace(JOB, engine_id=str(start), start_ms=start * H, end_ms=end * H)
        for start, end in [(5, 12), (8, 22), (35, 45)]
    ]
    for start, end in windows:
        within = [job for job in jobs if job.start_ms < end * H and job.end_ms > start * H]
        ledger.take(*within, hours=(start, end))
    *before, live = ledger.conditions()
    assert (before[0][0], {condition for _, condition in before}, live) == (5, {"unknown"}, (40, "up"))


def test_a_node_that_came_after_joining_is_not_backdated():
    ledger = Ledger((30, "up"), joined_ms=20 * H)
    ledger.take(JOB)
    assert ledger.conditions() == [(30, "up")]
