"""The live pool in memory, kept in step with the store."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from gpupool.control.access.vault import Vault
from gpupool.control.clusters.foreigner import Foreigner
from gpupool.control.demands import demand_of, rebuild_state
from gpupool.control.repair.watch import Watch
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.credentials import Key, Token
from gpupool.domain.errors import PoolError
from gpupool.domain.event import POOL_ACTOR, Event
from gpupool.domain.health.repair import NodeRecord, Treatment
from gpupool.domain.instants import to_datetime
from gpupool.domain.node import Node, Placement
from gpupool.domain.report import RunReport, Wait
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run
from gpupool.domain.secret import Secret
from gpupool.domain.specs.groundwork import Groundwork
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.traffic import ReplicaHealth
from gpupool.domain.workload import Workload, workload_id_of
from gpupool.ledger.money.terms import ClosedMonth, Tariff, Terms, terms_of
from gpupool.ledger.record.facts import Entry, Fact, subject_of
from gpupool.policy.demand import Demand
from gpupool.policy.recent_use import MEMORY_MS
from gpupool.store.changes import Changes
from gpupool.store.store import Store


class Pool:
    """Read it inside `reading()`, change it inside `changing()`. Neither may span a call to the engine."""

    def __init__(
        self,
        store: Store,
        clock: Callable[[], int],
        random_hex: Callable[[int], str],
        owner: str | None = None,
        vault: Vault | None = None,
    ) -> None:
        """`random_hex` gives that many unguessable bytes, in hexadecimal. `owner` is a single-user pool's."""
        self.store = store
        self.owner = owner
        self.vault = vault or Vault()
        self.engine_warnings: tuple[str, ...] = ()
        self.submit_problem: str | None = None
        self.engine_has_work = False
        self.groundwork: Groundwork | None = None
        """Only in a cluster that gpupool has built."""
        self.is_winding_down = False
        """Nothing of the pool's is to stay in the cluster, not even the jobs that hold its blocks."""
        self.silent_nodes: frozenset[str] = frozenset()
        self.soperators_nodes: frozenset[str] | None = None
        self.watches: dict[str, Watch] = {}
        self.appearances: dict[str, tuple[Node, NodeRecord, bool, Node]] = {}
        """What each node was last worked out from, and the result."""
        self.unsaved_since_ms: dict[str, int] = {}
        """Of runs that failed lately, in case a node's fault turns out to be why."""
        self.replica_health = ReplicaHealth()
        self.random_hex = random_hex
        self.now_ms = 0
        self.engine_problem: str | None = None
        self.clock = clock
        self.on_events: Callable[[list[Event]], None] = lambda events: None
        """Hears of them once they are saved, with the lock held."""
        self._lock = threading.RLock()
        self._changes = Changes()
        self._load()

    def _load(self) -> None:
        snapshot = self.store.load()
        self.now_ms = max(self.now_ms, snapshot.marks.get("changed", 0), self.clock())
        self.spec = snapshot.policy
        self._cost_centers = snapshot.cost_centers
        self._closed_months = {one.start_ms: one for one in snapshot.closed_months}
        self.observed_ms = snapshot.marks.get("observed")
        self.joined_ms = snapshot.marks.get("joined")
        self.marks = dict(snapshot.marks)
        """Numbers that outlast a restart, by name. Only those of `save_mark` are kept up to date."""
        self.history_ms = snapshot.marks.get("history", 0)
        """A cluster's accounting is in the ledger up to here."""
        self.stewardship = snapshot.stewardship
        self.tickets = {ticket.demand_id: ticket for ticket in snapshot.tickets}
        self.waits: dict[str, Wait] = {}
        self.at_rest: dict[str, Demand] = {}
        """Jobs in a cluster's queue of which nothing has changed since they were qualified, as queued."""
        self.foreign: dict[str, Foreigner] = {}
        self.stalls: dict[str, tuple[int, int]] = {}
        """How often a cluster left a demand's room unused, and when it may claim room again."""
        self.vettings: dict[str, tuple[int, int]] = {}
        """How long each demand has been at the head of a cluster's queue to be vetted, and as of when."""
        self.holder_problems: dict[str, tuple[str, int]] = {}
        """Why a guarantee's last holder failed, and when the next may be tried."""
        self.nodes = {node.name: node for node in snapshot.nodes}
        self.node_records = {one.name: one for one in snapshot.node_records}
        self.repairs = {one.name: one.repair for one in snapshot.node_records if one.repair}
        self.treatments = {one.id: one for one in snapshot.treatments}
        self.workloads = {workload.id: workload for workload in snapshot.workloads}
        self.names = {(workload.project, workload.name): workload.id for workload in snapshot.workloads}
        self._demands: dict[str, list[Demand]] = {}
        self.endpoint_ids = {one.id: None for one in snapshot.workloads if one.kind == "endpoint"}
        self.array_ids = {one.id: None for one in snapshot.workloads if one.indices}
        self.held_back_ids = {one.id: None for one in snapshot.workloads if one.is_held_back}
        self._task_ids: dict[str, dict[str, None]] = {}
        for task in (one for one in snapshot.workloads if one.array_id):
            self._task_ids.setdefault(task.array_id or "", {})[task.id] = None
        self.last_submitted_ms = max((one.submitted_ms for one in snapshot.workloads), default=0)
        self.runs = {run.id: run for run in snapshot.runs}
        self._runs_by_workload: dict[str, dict[str, Run]] = {}
        for run in snapshot.runs:
            self._runs_by_workload.setdefault(run.workload_id, {})[run.demand_id] = run
        self.reservations = {one.demand_id: one for one in snapshot.reservations}
        self.tokens = {token.digest: token for token in snapshot.tokens}
        self.keys = {key.id: key for key in snapshot.keys}
        self.secrets = {secret.id: secret for secret in snapshot.secrets}
        self.unreadable_secrets = {one.id for one in snapshot.secrets if self.vault.open(one) is None}
        self.reports: dict[str, RunReport] = {}
        """The engine's latest word on each live run."""
        self.paused = {one.id for one in snapshot.workloads if one.not_before_ms > self.now_ms}
        """Workloads that sit out a pause after a setback."""
        self.state = rebuild_state(snapshot, self.store.use_since(self.now_ms - MEMORY_MS), self.now_ms)
        self._is_stale = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._lock:
            if self._is_stale:
                self._load()
            # The record's time never runs backward, whatever the clock does.
            self.now_ms = max(self.now_ms, self.clock())
            yield

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One transaction. If it fails, memory is loaded from the store again, and nothing has happened."""
        with self.reading():
            try:
                yield
                if self._changes:
                    self.store.commit(self._changes, self.now_ms)
                    self.on_events(self._changes.events)
            except BaseException as error:
                self._is_stale = bool(self._changes) or not isinstance(error, PoolError)
                raise
            finally:
                self._changes = Changes()

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    @property
    def is_on_cluster(self) -> bool:
        """Then the cluster starts the work, and its accounting says who held what."""
        return not self.state.rules.places

    @property
    def public_url(self) -> str | None:
        """Where browsers reach it, if that is not where it listens."""
        return self.spec.access.url or (self.groundwork.url if self.groundwork else None)

    @property
    def is_virtual(self) -> bool:
        return any(node.virtual for node in self.nodes.values())

    @property
    def known_until_ms(self) -> int:
        """The ledger is complete up to here."""
        return min(self.now_ms, self.history_ms) if self.is_on_cluster else self.now_ms

    @property
    def tariff(self) -> Tariff:
        return Tariff(
            self.terms_under(self.spec), tuple(one for _, one in sorted(self._closed_months.items()))
        )

    def terms_under(self, spec: PoolSpec) -> Terms:
        return terms_of(spec, self._cost_centers)

    def runs_of(self, workload_id: str) -> list[Run]:
        """The live ones."""
        return list(self._runs_by_workload.get(workload_id, {}).values())

    def demands_of(self, workload: Workload) -> list[Demand]:
        """Of a live one, as it is saved. A cycle on a cluster asks for all of them, several times."""
        if workload.id not in self._demands:
            self._demands[workload.id] = [demand_of(workload, one) for one in workload.demand_ids]
        return self._demands[workload.id]

    def tasks_of(self, array_id: str) -> list[Workload]:
        """The live ones."""
        return [self.workloads[one] for one in self._task_ids.get(array_id, ())]

    def any_workload(self, workload_id: str) -> Workload | None:
        """Live or not, also if it has ended in this very transaction."""
        known = self.workloads.get(workload_id) or self._changes.workloads.get(workload_id)
        return known or self.store.workload(workload_id)

    def run_for(self, demand_id: str) -> Run | None:
        return self._runs_by_workload.get(workload_id_of(demand_id), {}).get(demand_id)

    def name_of(self, demand_id: str) -> str:
        if foreigner := self.foreign.get(demand_id):
            return foreigner.title
        workload = self.workloads.get(workload_id_of(demand_id))
        return demand_id if workload is None else workload.name

    def local_time(self, at_ms: int | None) -> datetime | None:
        return None if at_ms is None else to_datetime(at_ms, self.spec.zone)

    def gpu_ids(self, placements: tuple[Placement, ...]) -> tuple[str, ...]:
        return tuple(self.nodes[one.node].gpu_ids[index] for one in placements for index in one.gpus)

    def save_policy(self, spec: PoolSpec) -> None:
        self._cost_centers = self.terms_under(spec).cost_centers
        self.spec = self._changes.policy = spec

    def save_closed_month(self, month: ClosedMonth) -> None:
        self._closed_months[month.start_ms] = self._changes.closed_months[month.start_ms] = month

    def delete_closed_month(self, month: ClosedMonth) -> None:
        del self._closed_months[month.start_ms]
        self._changes.closed_months[month.start_ms] = None

    def save_observed(self, at_ms: int) -> None:
        self.observed_ms = self._changes.marks["observed"] = at_ms
        if self.joined_ms is None:
            self.save_joined(at_ms)

    def save_joined(self, at_ms: int) -> None:
        """Idle time before it is unknown."""
        self.joined_ms = self._changes.marks["joined"] = at_ms

    def save_history_mark(self, at_ms: int) -> None:
        self.history_ms = self._changes.marks["history"] = at_ms

    def save_mark(self, name: str, number: int) -> None:
        self.marks[name] = self._changes.marks[name] = number

    def save_stewardship(self, stewardship: Stewardship) -> None:
        self.stewardship = self._changes.stewardship = stewardship
        self.at_rest.clear()

    def save_ticket(self, ticket: Ticket) -> Ticket:
        self.at_rest.pop(ticket.demand_id, None)
        self.tickets[ticket.demand_id] = self._changes.tickets[ticket.id] = ticket
        return ticket

    def close_ticket(self, demand_id: str) -> Ticket | None:
        self.waits.pop(demand_id, None)
        self.at_rest.pop(demand_id, None)
        if ticket := self.tickets.pop(demand_id, None):
            self._changes.tickets[ticket.id] = replace(ticket, closed_ms=self.now_ms, secret="")
        return ticket

    def save_node(self, node: Node) -> None:
        self.nodes[node.name] = self._changes.nodes[node.name] = node

    def delete_node(self, name: str) -> None:
        del self.nodes[name]
        self._changes.nodes[name] = None

    def record_of(self, node: str) -> NodeRecord:
        return self.node_records.get(node) or NodeRecord(node)

    def save_node_record(self, record: NodeRecord) -> NodeRecord:
        if record != self.node_records.get(record.name):
            self.node_records[record.name] = self._changes.node_records[record.name] = record
            if record.repair is None:
                self.repairs.pop(record.name, None)
            else:
                self.repairs[record.name] = record.repair
        return record

    def delete_node_record(self, name: str) -> None:
        del self.node_records[name]
        self.repairs.pop(name, None)
        self.watches.pop(name, None)
        self._changes.node_records[name] = None

    def save_treatment(self, treatment: Treatment, kept_ms: int) -> None:
        for old in [one.id for one in self.treatments.values() if one.at_ms < self.now_ms - kept_ms]:
            del self.treatments[old]
            self._changes.treatments[old] = None
        self.treatments[treatment.id] = self._changes.treatments[treatment.id] = treatment

    def save_workload(self, workload: Workload) -> Workload:
        self._changes.workloads[workload.id] = workload
        self._demands.pop(workload.id, None)
        self.at_rest.pop(workload.id, None)
        self._index_flows(workload)
        if workload.ended_ms is None:
            self.workloads[workload.id] = workload
            self.names[workload.project, workload.name] = workload.id
            self.last_submitted_ms = max(self.last_submitted_ms, workload.submitted_ms)
            if workload.kind == "endpoint":
                self.endpoint_ids[workload.id] = None
        else:
            del self.workloads[workload.id], self.names[workload.project, workload.name]
            self.endpoint_ids.pop(workload.id, None)
            self._runs_by_workload.pop(workload.id, None)
            self.paused.discard(workload.id)
        return workload

    def _index_flows(self, workload: Workload) -> None:
        tasks = self._task_ids.setdefault(workload.array_id, {}) if workload.array_id else {}
        for ids, belongs in (
            (self.array_ids, workload.indices),
            (self.held_back_ids, workload.is_held_back),
            (tasks, True),
        ):
            if belongs and workload.ended_ms is None:
                ids[workload.id] = None
            else:
                ids.pop(workload.id, None)
        if workload.array_id and not tasks:
            del self._task_ids[workload.array_id]

    def save_run(self, run: Run) -> Run:
        self._changes.runs[run.id] = run
        if run.ended_ms is None:
            self.runs[run.id] = self._runs_by_workload.setdefault(run.workload_id, {})[run.demand_id] = run
        else:
            del self.runs[run.id], self._runs_by_workload[run.workload_id][run.demand_id]
            self.reports.pop(run.id, None)
        return run

    def correct_ended_run(self, run: Run) -> None:
        self._changes.runs[run.id] = run

    def save_reservation(self, reservation: Reservation) -> None:
        demand_id = reservation.demand_id
        self.reservations[demand_id] = self._changes.reservations[demand_id] = reservation

    def delete_reservation(self, demand_id: str) -> None:
        if self.reservations.pop(demand_id, None) is not None:
            self._changes.reservations[demand_id] = None

    def save_token(self, token: Token) -> None:
        self.tokens[token.digest] = self._changes.tokens[token.id] = token

    def delete_token(self, token: Token) -> None:
        del self.tokens[token.digest]
        self._changes.tokens[token.id] = None

    def save_key(self, key: Key) -> None:
        self.keys[key.id] = self._changes.keys[key.id] = key

    def save_secret(self, secret: Secret) -> None:
        self.secrets[secret.id] = self._changes.secrets[secret.id] = secret
        self.unreadable_secrets.discard(secret.id)

    def delete_secret(self, secret: Secret) -> None:
        del self.secrets[secret.id]
        self._changes.secrets[secret.id] = None
        self.unreadable_secrets.discard(secret.id)

    def record(self, name: str, fact: Fact, at_ms: int) -> None:
        self._changes.entries.append(Entry(at_ms, subject_of(type(fact), name), fact))

    def record_all(self, entries: list[Entry]) -> None:
        self._changes.entries += entries

    def record_end(self, name: str, kind: type[Fact], at_ms: int) -> None:
        self._changes.entries.append(Entry(at_ms, subject_of(kind, name), None))

    def announce(
        self,
        kind: str,
        subject: Workload | str,
        message: str,
        actor: str = POOL_ACTOR,
        at_ms: int | None = None,
    ) -> None:
        name, workload_id = (subject, None) if isinstance(subject, str) else (subject.name, subject.id)
        self._changes.events.append(Event(at_ms or self.now_ms, kind, actor, name, message, workload_id))
