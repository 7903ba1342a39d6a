"""A cluster's slow chores, each on a thread of its own so that the loop never waits for a database."""

from collections.abc import Callable
from dataclasses import replace

from gpupool.control import forgotten_ends
from gpupool.control.books import history
from gpupool.control.chore import Chore
from gpupool.control.pool import Pool
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.units import DAY_MS, MINUTE_MS, SECOND_MS
from gpupool.engines.protocol import Charter, Cluster

_ACCOUNTS_EVERY_S = 15.0
_HISTORY_EVERY_S = 10.0
_WINDOW_MS = 7 * DAY_MS
# A job's start reaches the database seconds late, and clocks differ.
_LOOK_BACK_MS = 5 * MINUTE_MS
_MOST_CHANGES_TOLD = 10


class Bookkeeper:
    def __init__(self, pool: Pool, cluster: Cluster, wake_loop: Callable[[], None]) -> None:
        self._pool = pool
        self._cluster = cluster
        self._wake_loop = wake_loop
        self._charter: Charter | None = None
        self._late_news_ms: int | None = None
        self.accounts = Chore("keeping Slurm's accounts", self._keep_accounts, _ACCOUNTS_EVERY_S)
        self.history = Chore("reading Slurm's accounting", self._read_history, _HISTORY_EVERY_S)

    @property
    def warnings(self) -> list[str]:
        return [*self.history.problems, *self.accounts.problems[:_MOST_CHANGES_TOLD]]

    def start(self) -> None:
        self.accounts.start()
        self.history.start()

    def close(self) -> None:
        self.accounts.close()
        self.history.close()

    def notice_changes(self) -> None:
        with self._pool.reading():
            charter, known = charter_of(self._pool) if self._pool.stewardship.manages else None, self._charter
        if charter and not (known and known.spec is charter.spec and charter.submitters <= known.submitters):
            self._charter = charter
            self.accounts.ask()

    def _keep_accounts(self) -> list[str]:
        pool = self._pool
        with pool.reading():
            stewardship = pool.stewardship
            charter = self._charter = charter_of(pool) if stewardship.manages else None
        if stewardship.mode == "read_only":
            return []
        done, problems = self._cluster.keep_to(charter)
        with pool.changing():
            if done:
                more = (
                    f"; and {len(done) - _MOST_CHANGES_TOLD} more" if len(done) > _MOST_CHANGES_TOLD else ""
                )
                pool.announce("cluster", "accounts", "; ".join(done[:_MOST_CHANGES_TOLD]) + more)
            if pool.stewardship.mode == stewardship.mode == "leaving" and not problems:
                pool.save_stewardship(Stewardship())
        self._wake_loop()
        return problems

    def _read_history(self) -> list[str]:
        pool = self._pool
        if problem := self._cluster.why_unaccounted():
            with pool.changing():
                pool.save_joined(pool.now_ms)
            return [problem]
        news = [at_ms for at_ms in (self._late_news_ms, self._cluster.take_late_news_ms()) if at_ms]
        self._late_news_ms = min(news, default=None)
        if pool.history_ms - _LOOK_BACK_MS > pool.clock():
            # The clock was ahead, for who knows how long, and what was asked for had yet to happen.
            with pool.changing():
                pool.save_history_mark(0)
        mark_ms, now_ms = pool.history_ms, pool.clock()
        if not pool.nodes:
            return []
        start_ms = min([mark_ms, *news]) if mark_ms else self._cluster.history_begins_ms() or now_ms
        start_ms -= _LOOK_BACK_MS
        while not self.history.is_closing:
            was_watching = pool.engine_problem is None
            end_ms = min(start_ms + _WINDOW_MS, pool.clock() // SECOND_MS * SECOND_MS)
            is_last = end_ms < start_ms + _WINDOW_MS
            if not (mark_ms := self._take(start_ms, end_ms, mark_ms, was_watching or not is_last)) or is_last:
                break
            start_ms = end_ms
        self._late_news_ms = None
        return []

    def _take(self, start_ms: int, end_ms: int, mark_ms: int, may_advance: bool) -> int:
        """Returns the new mark, or 0 if another has reset it."""
        pool, store = self._pool, self._pool.store
        still_open = store.open_spans() if end_ms - start_ms < _WINDOW_MS else []
        read = self._cluster.history(start_ms, end_ms, history.unended_jobs(still_open))
        # Until the loop has recorded a blind spell, there is nothing for the history to fill in.
        read = replace(read, is_complete=read.is_complete and may_advance)
        with pool.reading():
            spec, nodes, joined_ms = pool.spec, dict(pool.nodes), pool.joined_ms or pool.now_ms
            is_closed = pool.tariff.is_closed
        recorded = [*store.spans_of(history.subjects_of(read)), *store.node_spans(start_ms, end_ms)]
        tickets = store.tickets_of({allocation.engine_id for allocation in read.allocations})
        if any(allocation.was_cut_off for allocation in read.allocations):
            read = forgotten_ends.cut_short(
                read, store.spans(start_ms - forgotten_ends.NEAR_MS, end_ms), recorded
            )
        entries = history.entries_for(read, spec, nodes, tickets, recorded, joined_ms, is_closed)
        entries += forgotten_ends.withdrawals(read, still_open)
        with pool.changing():
            pool.record_all(entries)
            if pool.history_ms != mark_ms or pool.spec is not spec:
                return 0
            if read.is_complete and end_ms > mark_ms:
                pool.save_history_mark(end_ms)
            return pool.history_ms


def charter_of(pool: Pool) -> Charter:
    return Charter(pool.spec, frozenset((one.project, one.unix_user) for one in pool.workloads.values()))
