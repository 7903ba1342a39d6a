"""Promise 2: the pool's books, held against what the engine knows to have run and what was contracted."""

from collections import Counter
from decimal import Decimal

import pytest

from gpupool.control.books import closing
from gpupool.control.books.live_books import LiveBooks
from gpupool.domain.instants import parse_instant_ms, parse_month_ms
from gpupool.domain.units import HOUR_MS
from tests.simulation.batch import whole_second
from tests.simulation.world import ADMIN

_MONTH = "2026-01"
"""It ends soon after a story begins."""


class Accountant:
    def __init__(self, world, seen):
        self._world, self._seen = world, seen
        self.blind_ms = 0
        """In which neither the control plane nor the engine watched."""
        self._policy = world.pool.spec
        self._months_policy = None
        """The one in force when the month ended, once another has followed it."""
        world.store.on_commit = self._note

    def acts(self):
        return {self._reprice: 0.5}

    def chores(self):
        books = self._world.plane.books
        return [self._write_pages, *([books.history.ask] if books else [])]

    def check(self, suspects):
        """Returns the report of the whole record."""
        world = self._world
        if world.engine.cluster:
            self._await_accounting()
        world.plane.catch_up_books()
        breaches = [breach for check in world.verify().checks for breach in check.breaches]
        breaches = [one for one in breaches if not self._is_true(one, suspects)]
        assert not breaches, f"verify fails: {breaches}"
        report = world.usage(["workload"])
        self._check_used(report)
        if not world.engine.cluster:
            self._check_buckets(report.gpu_hours)
        charged = sum(row.cost or 0 for row in report.rows) + sum(report.overhead_cost.values())
        assert charged == sum(report.total_cost.values()), "charges do not add up"
        self._check_month()
        return report

    def _is_true(self, breach, suspects):
        return any(f": process {pid} " in breach for pid in suspects)

    def _note(self, changes, now_ms):
        if changes.policy is not None:
            if self._months_policy is None and now_ms >= parse_month_ms(_MONTH, self._policy.zone)[1]:
                self._months_policy = self._policy if self._policy.commitments else None
            self._policy = changes.policy
        if None in changes.closed_months.values():
            self._seen["month repriced"] += 1
            self._months_policy = None
        self._seen["month closed"] += any(changes.closed_months.values())

    def _write_pages(self):
        LiveBooks(self._world.pool).write_missing_pages(lambda: False)
        self._seen["pages kept"] += bool(self._world.store.pages.bases())

    def _reprice(self):
        with self._world.pool.changing():
            closing.reprice(self._world.pool, None, ADMIN.user)

    def _await_accounting(self):
        world = self._world
        world.advance(1000 - world.now_ms % 1000)
        while any(entry.result_ms for entry in world.engine.entries.values()):
            world.advance(1000)
        world.settle()

    def _check_used(self, report):
        truth_ms, doubt_ms = self._on_the_cluster() if self._world.engine.cluster else self._on_the_machine()
        used_ms = Counter()
        for row in report.rows:
            used_ms[row.workload] += round(row.used_gpu_hours * HOUR_MS)
        wrong = {
            name: (used_ms[name], truth_ms[name])
            for name in used_ms.keys() | truth_ms.keys()
            if abs(used_ms[name] - truth_ms[name]) > doubt_ms[name]
        }
        assert not wrong, f"the ledger differs from what ran: {wrong}"

    def _on_the_machine(self):
        world, truth_ms, doubt_ms = self._world, Counter(), Counter()
        for process in (one for one in world.engine.history.values() if not one.is_exam):
            ended_ms = process.task.ended_ms or world.clock()
            started_ms = process.task.started_ms or ended_ms
            truth_ms[process.launch.name] += len(process.gpus) * (ended_ms - started_ms)
            doubt_ms[process.launch.name] += len(process.gpus) * world.doubt_ms(started_ms, ended_ms)
        return truth_ms, doubt_ms

    def _on_the_cluster(self):
        """Its own accounting has the jobs. Only steps go by the control plane's clock."""
        world, truth_ms, doubt_ms = self._world, Counter(), Counter()
        until_ms = whole_second(world.now_ms)
        for one in world.engine.batch.allocations.values():
            if not one.name.startswith("guarantee-"):
                truth_ms[one.name] += one.gpus * ((one.end_ms or until_ms) - one.start_ms)
        for process in world.engine.history.values():
            task = process.task
            if process.launch.holder_id and task.started_ms:
                held_ms = whole_second(task.ended_ms or until_ms) - whole_second(task.started_ms)
                truth_ms[process.launch.name] += len(process.gpus) * held_ms
                doubt_ms[process.launch.name] += len(process.gpus) * world.doubt_ms()
        return truth_ms, doubt_ms

    def _check_buckets(self, hours):
        world = self._world
        gpus = sum(len(node.gpu_ids) for node in world.engine.nodes.values())
        present_hours = gpus * (world.clock() - world.began_ms) / HOUR_MS
        assert hours["total"] - hours["unprovisioned"] == pytest.approx(present_hours), "hours are missing"
        assert (hours["unknown"] > 0) <= (self.blind_ms > 0), "hours that were observed are called unknown"
        if not world.repeated:
            assert hours["unknown"] >= gpus * self.blind_ms / HOUR_MS - 1e-9, (
                "unobserved hours are called known"
            )

    def _check_month(self):
        """Once it is over, it costs what the policy of that time made it."""
        world, policy = self._world, self._months_policy or self._policy
        start_ms, end_ms = parse_month_ms(_MONTH, policy.zone)
        if world.pool.known_until_ms < end_ms:
            return
        due = sum(one.per_month for one in policy.costs.values())
        for one in policy.commitments.values():
            first_ms, last_ms = (parse_instant_ms(at, policy.zone) for at in (one.start, one.end))
            hours = Decimal(max(0, min(last_ms, end_ms) - max(first_ms, start_ms))) / HOUR_MS
            due += one.gpus * hours * one.price_per_gpu_hour
        report = world.usage(month=_MONTH)
        charged = sum(row.cost or 0 for row in report.rows) + sum(report.overhead_cost.values())
        assert charged == due, f"January is charged {charged}, and its contracts come to {due}"
