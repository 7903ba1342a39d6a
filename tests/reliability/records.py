"""Pools' records, with times in hours since 1970."""

from gpupool.domain.instants import parse_zone, to_datetime
from gpupool.domain.units import HOUR_MS
from gpupool.ledger.record.facts import LossFact, NodeFact
from gpupool.ledger.reliability.of_pool import pool_history
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.ledger.reliability.report import assess
from tests.ledger.builders import books_of, contract, run

UTC = parse_zone("UTC")


def gpus_of(node):
    return tuple(f"{node}/{index}" for index in range(4))


def life(node, *changes):
    """Of a node that is up at 0. Each change is an hour, a condition, and perhaps a cause and a stage."""

    def fact(condition, cause=None, stage=None):
        return NodeFact(gpus_of(node), "h100", condition, stage=stage, cause=cause)

    return [(f"node/{node}", fact(*state), hour, None) for hour, *state in ((0, "up"), *changes)]


def job(name, gpus, start_h, end_h, saved_h=None, lost_to="fault"):
    """One run. With `saved_h`, what it did after that was lost."""
    held = [(f"run/{name}-{start_h}", run(*gpus, name=name), start_h, end_h)]
    if saved_h is not None:
        loss = LossFact(len(gpus), "h100", name, "llm", "research", "user", lost_to)
        held.append((f"loss/{name}-{start_h}", loss, saved_h, end_h))
    return held


def reliability_of(*shelf, period_h=(None, None), **asked):
    start, end = (None if one is None else to_datetime(one * HOUR_MS, UTC).isoformat() for one in period_h)
    question = ReliabilityQuestion(start=start, end=end, **asked)
    bounds = question.bounds(shelf[0].cover.tariff)
    return assess(
        [pool_history(one.spans, one.cover, one.header.frame, bounds) for one in shelf], question, UTC
    )


def hundred_hours():
    """Node a is paid for in dollars and b in euros. Each has a fault, and b is also in maintenance."""
    both = gpus_of("a") + gpus_of("b")
    return books_of(
        *life(
            "a",
            (10, "down", "xid-79", "drain"),
            (11, "down", "xid-79", "reboot"),
            (13, "down", "xid-79", "test"),
            (14, "up"),
        ),
        *life(
            "b",
            (40, "down", "ecc", "drain"),
            (46, "down", "ecc", "replace"),
            (52, "up"),
            (70, "down", "maintenance", "wait"),
            (75, "up"),
        ),
        *job("train", both, 0, 10, saved_h=8),
        *job("train", both, 14, 29),
        *job("finishing", gpus_of("b")[:2], 36, 46),
        *job("tune", gpus_of("b"), 55, 60, saved_h=59, lost_to="eviction"),
        *job("tune", gpus_of("b"), 65, 70, saved_h=67),
        until_h=100,
        contracts=(contract("first", 4, price="2"), contract("second", 4, price="3", currency="EUR")),
    )
