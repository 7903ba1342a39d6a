"""Turns a cluster's own accounting into ledger entries. Taking in the same history again adds none."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from gpupool.domain.clusters.history import Allocation, History
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.names import DEFAULT_TEAM, UNTYPED
from gpupool.domain.node import Node
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.ledger.record.attribution import Owner, attribute, priority_of
from gpupool.ledger.record.catching_up import catch_up
from gpupool.ledger.record.facts import BlockFact, Entry, Fact, LossFact, NodeFact, RunFact, Span, subject_of
from gpupool.ledger.record.restating import restate
from gpupool.ledger.record.seating import gpu_ids_of

MAX_NAME_LENGTH = 200
_SUBJECT = re.compile(r"(?:run|block)/sacct/(.+)-([0-9]+)")
_CLOCK_SLACK_MS = 5 * MINUTE_MS
_FIRST_SIGHT_MS = MINUTE_MS
"""A node that went on record later than this after joining was not in the cluster before."""


def subjects_of(history: History) -> list[str]:
    return list(dict.fromkeys(subject for one in history.allocations for subject in _subjects(one)))


def unended_jobs(spans: Iterable[Span]) -> set[tuple[str, int]]:
    """The id and submission time of each job that these spans have as still running."""
    matches = (_SUBJECT.fullmatch(span.subject) for span in spans if span.end_ms is None)
    return {(match[1], int(match[2]) * 1000) for match in matches if match}


def entries_for(
    history: History,
    spec: PoolSpec,
    nodes: Mapping[str, Node],
    tickets: Sequence[Ticket],
    recorded: Sequence[Span],
    joined_ms: int,
    is_closed: Callable[[int], bool] = lambda _: False,
) -> list[Entry]:
    """`recorded` are the spans of `subjects_of(history)`, and those of nodes that overlap the period.

    `is_closed` says whether a time is in a closed month.
    """
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for span in dict.fromkeys(recorded):
        spans[span.subject].append(span)
    backdated = list(_nodes_before_joining(history, nodes, spans, joined_ms))
    return [
        *_job_entries(history, spec, nodes, tickets, spans, is_closed),
        # Each holds until the node's next entry, which is its first sighting at the latest.
        *(Entry(span.start_ms, span.subject, span.fact) for span in backdated),
        *catch_up(history, [*backdated, *recorded], joined_ms),
    ]


def _subjects(allocation: Allocation) -> tuple[str, str, str]:
    """As a run, a block and a loss. Without the start, which Slurm moves when nodes have to boot."""
    name = f"sacct/{allocation.engine_id}-{allocation.submitted_ms // 1000}"
    return subject_of(RunFact, name), subject_of(BlockFact, name), subject_of(LossFact, name)


def _job_entries(
    history: History,
    spec: PoolSpec,
    nodes: Mapping[str, Node],
    tickets: Sequence[Ticket],
    spans: Mapping[str, list[Span]],
    is_closed: Callable[[int], bool],
) -> Iterator[Entry]:
    owner_of = cache(partial(attribute, spec))
    tickets_by_job: defaultdict[str | None, list[Ticket]] = defaultdict(list)
    promotions = {ticket.id: ticket for ticket in tickets if ticket.is_promotion}
    for ticket in (one for one in tickets if not one.is_promotion):
        tickets_by_job[ticket.engine_id].append(ticket)
    jobs: defaultdict[tuple[str, str, str], list[Allocation]] = defaultdict(list)
    for allocation in history.allocations:
        jobs[_subjects(allocation)].append(allocation)
    for subjects, allocations in jobs.items():
        as_run, as_block, as_loss = subjects
        known = [span for subject in subjects for span in spans.get(subject, ())]
        wanted = [span for span in known if not any(_is_of(span, one) for one in allocations)]
        for one in allocations:
            earlier = next((span.fact for span in known if _is_of(span, one)), None)
            matched = _ticket_of(one, tickets_by_job.get(one.engine_id, ()))
            fact = _fact(one, matched, earlier, nodes, spec, owner_of, is_closed(one.start_ms))
            subject = as_block if isinstance(fact, BlockFact) else as_run
            promotion = promotions.get(matched.promotion_id) if matched else None
            wanted += _divided(Span(subject, one.start_ms, one.end_ms, fact), promotion)
            # Of the pool's own runs, the loop knows the checkpoints.
            if one.lost_to and one.end_ms is not None and matched is None and isinstance(fact, RunFact):
                whose = fact.workload, fact.project, fact.team, fact.user
                loss = LossFact(one.gpus, fact.gpu_type, *whose, one.lost_to)
                wanted.append(Span(as_loss, one.start_ms, one.end_ms, loss))
        for subject in subjects:
            own = [span for span in wanted if span.subject == subject]
            yield from restate(subject, spans.get(subject, ()), own)


def _divided(span: Span, promotion: Ticket | None) -> list[Span]:
    """At the second in which production took over a spare replica."""
    if promotion is None or not isinstance(span.fact, RunFact):
        return [span]
    at_ms = max(span.start_ms, promotion.created_ms - promotion.created_ms % SECOND_MS)
    if span.end_ms is not None and span.end_ms <= at_ms:
        return [span]
    after = span._replace(start_ms=at_ms, fact=replace(span.fact, priority=promotion.priority))
    return [span._replace(end_ms=at_ms), after] if span.start_ms < at_ms else [after]


def _is_of(span: Span, allocation: Allocation) -> bool:
    """Whether a span of the same submission is an earlier reading of this allocation."""
    began_after = allocation.end_ms is not None and span.start_ms >= allocation.end_ms
    ended_before = span.end_ms is not None and span.end_ms <= allocation.start_ms
    return span.start_ms == allocation.start_ms or not (began_after or ended_before)


def _ticket_of(allocation: Allocation, tickets: Sequence[Ticket]) -> Ticket | None:
    """Slurm reuses job ids, so the ticket must have been open when the job was submitted."""
    at_ms = allocation.submitted_ms
    matching = (
        ticket
        for ticket in tickets
        if ticket.unix_user == allocation.unix_user
        and ticket.created_ms <= at_ms + _CLOCK_SLACK_MS
        and (ticket.closed_ms is None or at_ms <= ticket.closed_ms + _CLOCK_SLACK_MS)
    )
    return max(matching, key=lambda ticket: ticket.created_ms, default=None)


def _fact(
    allocation: Allocation,
    ticket: Ticket | None,
    earlier: Fact | None,
    nodes: Mapping[str, Node],
    spec: PoolSpec,
    owner_of: Callable[[str, str], Owner],
    is_closed: bool,
) -> Fact:
    gpu_ids = gpu_ids_of(allocation, nodes, earlier.gpu_ids if earlier else ())
    gpu_type = earlier.gpu_type if isinstance(earlier, RunFact) else _gpu_type(allocation, nodes)
    if ticket is not None:
        if ticket.is_block:
            return BlockFact(gpu_ids, ticket.guarantee or ticket.name, ticket.project, ticket.team)
        whose = ticket.name, ticket.project, ticket.team, ticket.user
        return RunFact(gpu_ids, gpu_type, *whose, priority=ticket.priority, submitted_ms=ticket.created_ms)
    if isinstance(earlier, BlockFact):
        return BlockFact(gpu_ids, earlier.guarantee, earlier.project, earlier.team)
    owner = owner_of(allocation.account, allocation.unix_user)
    priority = priority_of(spec, owner.team, allocation.qos)
    # People join first and write their teams later, so the default team is not final.
    may_move = owner.team != DEFAULT_TEAM and not is_closed
    if isinstance(earlier, RunFact) and not (may_move and earlier.team == DEFAULT_TEAM):
        owner, priority = Owner(earlier.project, earlier.team, earlier.user), earlier.priority
    name = allocation.name[:MAX_NAME_LENGTH]
    return RunFact(gpu_ids, gpu_type, name, *owner, priority=priority, submitted_ms=allocation.submitted_ms)


def _gpu_type(allocation: Allocation, nodes: Mapping[str, Node]) -> str:
    """Reports use it only where the node is not on record."""
    types = (nodes[name].gpu_type for name in allocation.nodes if name in nodes and nodes[name].gpu_ids)
    return allocation.gpu_type or next(types, UNTYPED)


def _nodes_before_joining(
    history: History, nodes: Mapping[str, Node], spans: Mapping[str, list[Span]], joined_ms: int
) -> Iterator[Span]:
    # What lies before the period is out of sight here, and was dealt with when the allocation was new.
    starts = (
        max(one.start_ms, history.start_ms) if any(name in spans for name in _subjects(one)) else one.start_ms
        for one in history.allocations
        if one.end_ms != one.start_ms
    )
    first_ms = min(starts, default=joined_ms)
    if first_ms >= joined_ms:
        return
    seen_by_ms = joined_ms + _FIRST_SIGHT_MS
    for node in nodes.values():
        subject = subject_of(NodeFact, node.name)
        since_ms = min((span.start_ms for span in spans.get(subject, ())), default=None)
        if since_ms is None:
            is_due = history.end_ms <= seen_by_ms and first_ms < history.end_ms
        else:
            is_due = first_ms < since_ms <= seen_by_ms
        if is_due and node.gpu_ids:
            fact = NodeFact(node.gpu_ids, node.gpu_type, "unknown", node.virtual)
            yield Span(subject, first_ms, since_ms, fact)
