"""The running pool's books. They are read outside its lock, and from kept pages where there are any."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpupool.control.pool import Pool
from gpupool.domain.units import HOUR_MS, MINUTE_MS
from gpupool.ledger.books import Cover
from gpupool.ledger.hours.posting import Frame, post, record_warnings
from gpupool.ledger.hours.sheet import Sheet, summed
from gpupool.ledger.hours.standing import in_force
from gpupool.ledger.measures.tallies import Channel, Counts
from gpupool.ledger.periods import Period, cut, days
from gpupool.ledger.record.facts import NodeFact
from gpupool.version import VERSION

_BEHIND_AFTER_MS = 5000
_SETTLES_MS = 2 * MINUTE_MS
"""Facts are seldom later than this, so an older page seldom has to be made again."""
_PAGE_LAYOUT = 3
"""Raised when lines gain a field or are reckoned otherwise, so that older pages are made anew."""


class LiveBooks:
    def __init__(self, pool: Pool, problems: Sequence[str] = ()) -> None:
        """`problems` say why a cluster's accounting could not be read."""
        self._store = store = pool.store
        self._why_behind = "; ".join(problems) or "its history is still being read"
        with pool.reading():
            name, tariff, known_until_ms = pool.spec.name, pool.tariff, pool.known_until_ms
            is_behind = pool.now_ms - known_until_ms > _BEHIND_AFTER_MS or bool(problems)
            now_ms = pool.now_ms if is_behind else known_until_ms
            is_virtual = pool.is_virtual
            key_names = {key.id: key.name for key in pool.keys.values() if key.name}
            accounted = Period(pool.joined_ms or 0, known_until_ms) if pool.is_on_cluster else None
        self._settled_ms = known_until_ms - _SETTLES_MS
        begins_ms = store.record_begins_ms() or now_ms
        self.frame = Frame(begins_ms, store.quotas(), accounted, store.endpoint_lives())
        first_nodes = (span.fact for span in store.node_spans(begins_ms, begins_ms + 1))
        self.cover = Cover(
            pools=(name,),
            tariff=tariff,
            recorded=Period(begins_ms, now_ms),
            limit_ms=now_ms,
            is_virtual=is_virtual or any(isinstance(one, NodeFact) and one.virtual for one in first_nodes),
            key_names=key_names,
        )

    def served(self, period: Period) -> dict[Channel, Counts]:
        return self._store.tallies.counted_in(period)

    def warnings(self, period: Period) -> list[str]:
        return record_warnings(self.frame, period, self._why_behind)

    def sheets(self, periods: Sequence[Period], keys: Collection[str]) -> Iterator[Sheet]:
        """Pages name endpoints, but not jobs, of which there can be as many as runs."""
        for period in periods:
            pages = [page for page in self._pages(period) if page.start_ms >= period.start_ms]
            kept = () if "workload" in keys else {page for page in pages if page.end_ms <= period.end_ms}
            sheets = (self._page(one) if one in kept else self._post(one) for one in cut(*period, pages))
            yield summed(line for sheet in sheets for line in sheet.items())

    def write_missing_pages(self, is_closing: Callable[[], bool]) -> None:
        """The latest first, since those are asked for most."""
        bases = self._store.pages.bases()
        for page in reversed(list(self._pages(self.cover.recorded))):
            if not is_closing() and bases.get(page) != self._basis(page):
                self._page(page)

    def unsound_pages(self) -> Iterator[Period]:
        """Those that a report would use, and that differ from what the record gives now."""
        for page in self._pages(self.cover.recorded):
            read = partial(self._store.pages.read, page, self._basis(page))
            # Read once more, since a late fact may have discarded it in the meantime.
            if (kept := read()) is not None and kept != self._post_briefly(page) and read() == kept:
                yield page

    def _pages(self, period: Period) -> Iterator[Period]:
        """Those that the period touches: the pool's finished days, and the finished hours of its last."""
        tariff = self.cover.tariff
        first_ms, last_ms = max(period.start_ms, self.frame.begins_ms), min(period.end_ms, self._settled_ms)
        for day in days(first_ms, last_ms, tariff.today.zone):
            if day.end_ms <= self._settled_ms:
                pages = [day]
            else:
                ends = range(day.start_ms + HOUR_MS, self._settled_ms + 1, HOUR_MS)
                pages = [Period(end_ms - HOUR_MS, end_ms) for end_ms in ends]
            for page in pages:
                # The first day begins with the record, as a report of the whole record does.
                yield from tariff.cut(max(page.start_ms, self.frame.begins_ms), page.end_ms)

    def _page(self, page: Period) -> Sheet:
        pages, basis = self._store.pages, self._basis(page)
        sheet = pages.read(page, basis)
        return pages.write(page, basis, partial(self._post_briefly, page)) if sheet is None else sheet

    def _basis(self, page: Period) -> str:
        contracts = self.cover.tariff.at(page.start_ms).within(page).contracts
        shapes = [
            (one.name, one.gpus, one.gpu_type, max(one.start_ms, page.start_ms), min(one.end_ms, page.end_ms))
            for one in contracts
        ]
        joined_ms = self.frame.accounted and self.frame.accounted.start_ms
        basis = VERSION, _PAGE_LAYOUT, shapes, in_force(self.frame.quotas, page), joined_ms
        return hashlib.sha256(repr(basis).encode()).hexdigest()

    def _post_briefly(self, period: Period) -> Sheet:
        return summed((line._replace(workload=None), one) for line, one in self._post(period).items())

    def _post(self, period: Period) -> Sheet:
        contracts = self.cover.tariff.at(period.start_ms).contracts
        spans, activity = self._store.spans(*period), self._store.readings.activity(*period)
        return post(spans, activity, self.frame, contracts, period)


class OneUsersBooks(LiveBooks):
    """Only this user's lines name their jobs, so only their runs are read. They have no standing."""

    def __init__(self, pool: Pool, user: str, problems: Sequence[str] = ()) -> None:
        super().__init__(pool, problems)
        self._user = user

    def sheets(self, periods: Sequence[Period], keys: Collection[str]) -> Iterator[Sheet]:
        store, frame = self._store, replace(self.frame, quotas=())
        for period, everyones in zip(periods, super().sheets(periods, ()), strict=True):
            runs = store.spans_naming(self._user, *period)
            activity = store.readings.activity(*period, {span.subject for span in runs})
            contracts = self.cover.tariff.at(period.start_ms).contracts
            theirs = post([*store.node_spans(*period), *runs], activity, frame, contracts, period)
            sheet = {line: one for line, one in everyones.items() if line.user != self._user}
            yield sheet | {line: one for line, one in theirs.items() if line.user == self._user}
