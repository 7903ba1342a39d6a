"""Reads the ledger for `usage`, `export` and `verify`. The slow part runs outside the pool's lock."""

import gzip
import io
from collections.abc import Sequence

import msgspec

from gpupool.control.books.live_books import LiveBooks, OneUsersBooks
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.domain.views.pool import Verification
from gpupool.domain.views.usage import UsageReport
from gpupool.ledger.audit import audit
from gpupool.ledger.export import Header, SpanLine
from gpupool.ledger.question import Question
from gpupool.ledger.statement import draw_up

_PAGES_EVERY_S = 300.0
_LINES_AT_ONCE = 10_000


def usage(pool: Pool, question: Question, problems: Sequence[str] = (), jobs_of: str = "") -> UsageReport:
    """`problems` say why a cluster's accounting could not be read. `jobs_of` names only that user's jobs."""
    books = OneUsersBooks(pool, jobs_of, problems) if jobs_of else LiveBooks(pool, problems)
    return draw_up([books], question, books.cover.limit_ms)


def export(pool: Pool, problems: Sequence[str] = ()) -> bytes:
    books = LiveBooks(pool, problems)
    cover, store = books.cover, pool.store
    spans = [
        SpanLine(subject, start_ms, end_ms, msgspec.Raw(fact))
        for subject, start_ms, end_ms, fact in store.encoded_spans()
    ]
    activity = store.readings.activity(*cover.recorded)
    tallied, tallies = store.tallies.everything()
    header = Header(
        pool=cover.pools[0],
        founded_ms=store.founded_ms() or cover.recorded.start_ms,
        exported_ms=cover.limit_ms,
        tariff=cover.tariff,
        frame=books.frame,
        spans=len(spans),
        activity=len(activity),
        tallies=tallied,
        key_names=dict(cover.key_names),
    )
    lines, encoder = [header, *spans, *activity], msgspec.json.Encoder()
    with io.BytesIO() as written:
        with gzip.GzipFile(fileobj=written, mode="wb", compresslevel=3) as file:
            for first in range(0, len(lines), _LINES_AT_ONCE):
                file.write(encoder.encode_lines(lines[first : first + _LINES_AT_ONCE]))
            for marks in tallies:
                file.write(encoder.encode_lines([marks]))
        return written.getvalue()


def verify(pool: Pool) -> Verification:
    with pool.reading():
        tariff, now_ms = pool.tariff, pool.known_until_ms
    unsound = list(LiveBooks(pool).unsound_pages())
    checks = audit(*pool.store.whole_ledger(), tariff, now_ms, unsound)
    return Verification(passed=not any(check.breaches for check in checks), checks=checks)


def page_keeper(pool: Pool) -> Chore:
    def write_pages() -> list[str]:
        LiveBooks(pool).write_missing_pages(lambda: chore.is_closing)
        return []

    chore = Chore("summing the ledger's days", write_pages, _PAGES_EVERY_S)
    return chore
