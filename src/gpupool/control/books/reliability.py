"""Reads the ledger for `reliability`, outside the pool's lock."""

from gpupool.control.books.live_books import LiveBooks
from gpupool.control.pool import Pool
from gpupool.domain.views.reliability import ReliabilityReport
from gpupool.ledger.record.facts import NodeFact
from gpupool.ledger.reliability.of_pool import pool_history
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.ledger.reliability.report import assess


def reliability(pool: Pool, question: ReliabilityQuestion) -> ReliabilityReport:
    books = LiveBooks(pool)
    cover, bounds = books.cover, question.bounds(books.cover.tariff)
    nodes = pool.store.node_spans(0, cover.limit_ms + 1)
    work = (
        one for one in pool.store.spans(*bounds.inside(cover.recorded)) if not isinstance(one.fact, NodeFact)
    )
    history = pool_history([*nodes, *work], cover, books.frame, bounds)
    return assess([history], question, question.zone(cover.tariff))
