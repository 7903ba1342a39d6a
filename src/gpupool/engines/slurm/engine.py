"""The Slurm engine. Slurm orders and places the work; the policy chooses who gives way."""

import socket
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpupool.domain.clusters.finding import Finding
from gpupool.domain.clusters.foreign_job import FOREIGN_PREFIX, ForeignJob
from gpupool.domain.clusters.history import History
from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.node import NodeState
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire import visit
from gpupool.engines.local.launcher.accounts import Account, account_for_work, own_account
from gpupool.engines.protocol import (
    Charter,
    EngineInfo,
    Launch,
    LogPiece,
    LogSource,
    NodeOrder,
    Observation,
    Pin,
)
from gpupool.engines.slurm.accounts.keeper import AccountKeeper, Wanted, check_names
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.inspection import inspect
from gpupool.engines.slurm.keyring import Keyring
from gpupool.engines.slurm.notation import expand_hosts, parse_time_ms, some_of
from gpupool.engines.slurm.observing import history, leaks, runaways
from gpupool.engines.slurm.observing.foreign import ForeignView
from gpupool.engines.slurm.observing.holdings import Holdings
from gpupool.engines.slurm.observing.inventory import Inventory, read_node_rows, take_inventory
from gpupool.engines.slurm.observing.knocking import is_listening
from gpupool.engines.slurm.observing.queue import Job, read_jobs, read_tasks
from gpupool.engines.slurm.observing.site import Site, read_site
from gpupool.engines.slurm.observing.soperator import Soperator
from gpupool.engines.slurm.observing.terms import Terms, read_terms
from gpupool.engines.slurm.observing.ticker import Ticker
from gpupool.engines.slurm.observing.wiped_limits import WipedLimits
from gpupool.engines.slurm.steering.custody import Custody
from gpupool.engines.slurm.steering.fences import Fences
from gpupool.engines.slurm.steering.pins import Pins
from gpupool.engines.slurm.steering.requeues import Requeues
from gpupool.engines.slurm.work import visits
from gpupool.engines.slurm.work.runs import Runs
from gpupool.runner.loop import now_ms
from gpupool.runner.slurm_spool import PROLOG_PATH

_AGENTS_RETURN_WITHIN_MS = 2500
_KEYS_ARE_FETCHED_WITHIN_MS = 10_000
_AGENT_SILENCE_MS = 35_000
_TERMS_EVERY_MS = 20_000
_SLOW_FAILURE_S = 5.0
_FAILURE_STANDS_S = 1.0


class SlurmEngine:
    def __init__(
        self, commands: Commands, folder: Path, service: Account | None, name: str | None = None
    ) -> None:
        """`service` is the user of a shared pool's control plane. `name` is the cluster's."""
        self._name = name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.inbox = Inbox(folder / "inbox")
        self.keyring = Keyring(folder / "sealing-key")
        self.soperator = Soperator()
        self._commands = commands
        self._service = service
        self._wake: Callable[[], None] = lambda: None
        self._info = EngineInfo("slurm", "advisory", None if service else own_account().name)
        self._stewardship = Stewardship()
        self._terms, self._terms_due_ms = Terms(), 0
        self._site: Site | None = None
        self._inventory: Inventory | None = None
        self._began_ms = now_ms()
        self._watching_since_ms: int | None = None
        self._watched_until_ms: int | None = None
        self._last_look_ms: int | None = None
        self._running_ids: frozenset[str] = frozenset()
        self._failure, self._failure_stands_until = "", 0.0
        self._accounts = AccountKeeper(commands)
        self._holdings = Holdings(commands, self.inbox.seats)
        self._foreign = ForeignView(commands)
        self._fences = Fences(commands)
        self._leaks = leaks.Leaks(commands)
        self._pins = Pins(commands, folder / "pins.json")
        self._wiped_limits = WipedLimits(commands)
        self._requeues = Requeues(commands)
        key, allows = self.keyring.key, self._accounts.allows
        self._runs = Runs(commands, folder / "journal", self.inbox, self._pins, key, self._on_news, allows)
        self._custody = Custody(commands, self._fences, self._requeues, self._runs, self.soperator)
        self._side_reader = ThreadPoolExecutor(1, "slurm-nodes")
        self._ticker = Ticker(self._on_news)
        self.inbox.watch(self._on_news)

    @property
    def info(self) -> EngineInfo:
        return self._info

    @property
    def cluster(self) -> "SlurmEngine":
        return self

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def observe(self) -> Observation:
        began = time.monotonic()
        if began < self._failure_stands_until:
            raise Unavailable(self._failure)
        try:
            observation = self._observe()
        except (Unavailable, Refused) as error:
            self._watching_since_ms, self._watched_until_ms = None, self._last_look_ms
            # Slurm's commands try for many seconds. Whoever looks right afterwards need not wait again.
            if time.monotonic() - began > _SLOW_FAILURE_S:
                self._failure, self._failure_stands_until = (
                    error.message,
                    time.monotonic() + _FAILURE_STANDS_S,
                )
            raise Unavailable(error.message) from None
        self._ticker.note_look(time.monotonic() - began)
        return observation

    def _observe(self) -> Observation:
        # Before the site, which takes twice as long to fail while slurmctld is down.
        if self._watching_since_ms is None or now_ms() >= self._terms_due_ms:
            self._terms, self._terms_due_ms = read_terms(self._commands, now_ms()), now_ms() + _TERMS_EVERY_MS
        if self._watching_since_ms is None:
            site = self._site = read_site(self._commands)
            if self._name not in (None, site.cluster):
                raise Unavailable(
                    f"this pool is on cluster {self._name}, and Slurm's commands reach {site.cluster}"
                )
            self._info = replace(self._info, isolation="enforced" if site.confines_devices else "advisory")
        spools = self._runs.read_spools()
        reading_nodes = self._side_reader.submit(read_node_rows, self._commands)
        try:
            jobs = self._wiped_limits.restore(read_jobs(self._commands), self._pins.being_vetted())
        finally:
            reading_nodes.exception()
        rows = reading_nodes.result()
        assert self._site is not None
        self._custody.look(rows, self._stewardship, self._site)
        reserved, closed = self._custody.reserved, self._custody.orders.closed
        earlier = self._inventory.layout if self._inventory else None
        inventory = self._inventory = take_inventory(
            rows, self._stewardship, reserved, earlier, self._terms, self._terms.contested(jobs), closed
        )
        running = [job for job in jobs if job.holds_gpus]
        self._running_ids = frozenset(job.id for job in running)
        held = self._holdings.of(running, inventory.layout.gpus)
        unread = {node for job in running if job.id not in held for node in expand_hosts(job.node_list)}
        at_ms = self._last_look_ms = now_ms()
        self._watching_since_ms = self._watching_since_ms or at_ms
        others = self._runs.separate(jobs)
        singled_out = {*self._pins.pinned, *self._custody.passes.holders}
        folded = {one for one in singled_out if "_" in one}.difference(job.reference for job in others)
        others += read_tasks(self._commands, folded)
        self._runs.jobs.exclusions.begin_look(self._keyless(inventory, at_ms))
        runs = self._runs.look(
            spools, held, inventory, at_ms, at_ms - self._began_ms < _AGENTS_RETURN_WITHIN_MS
        )
        foreign = self._foreign.look(others, held, inventory.layout, {*singled_out, *self._requeues.delayed})
        self._requeues.end_delays(self._foreign.lines, at_ms)
        leaked = self._leaks.look(inventory, held, unread, at_ms)
        if self._requeues.delayed or any(report.is_vacated for report in runs.values()):
            self._ticker.expect_news()
        heard_ms = self.inbox.heard_ms()
        warnings = *self._custody.attempts.warnings(), *self._agent_warnings(inventory, heard_ms, at_ms)
        return Observation(
            tuple(self.soperator.shown(node, inventory.rows[name]) for name, node in inventory.nodes.items()),
            runs,
            self._watching_since_ms,
            self._watched_until_ms,
            foreign | {leak.id: leak for leak in leaked},
            frozenset(name for name, last_ms in heard_ms.items() if at_ms - last_ms > _AGENT_SILENCE_MS),
            (*map(leaks.describe, leaked), *self._runs.warnings, *warnings),
            self._custody.orders.obeyed(),
            frozenset(name for name in inventory.nodes if inventory.rows[name].is_lost),
            frozenset(name for name in inventory.nodes if inventory.rows[name].is_rebooting),
            None if self.soperator.causes is None else frozenset(self.soperator.causes),
        )

    def _agent_warnings(self, inventory: Inventory, heard_ms: Mapping[str, int], at_ms: int) -> list[str]:
        lacking = [
            name
            for name, node in inventory.nodes.items()
            if node.is_managed and node.state is NodeState.READY and not inventory.rows[name].is_closed
            if at_ms - heard_ms.get(name, 0) > _AGENT_SILENCE_MS
        ]
        if not lacking or at_ms - self._began_ms < _AGENTS_RETURN_WITHIN_MS:
            return []
        return [
            f"no agent speaks for {some_of(lacking)}: logs from there are missing, "
            "and no replica or job with secrets can start there"
        ]

    def _keyless(self, inventory: Inventory, at_ms: int) -> frozenset[str] | None:
        """A node that is down is left out, as is one that Slurm must first power up."""
        if at_ms - self._began_ms < _KEYS_ARE_FETCHED_WITHIN_MS:
            return None
        holders = self.keyring.holders(self.inbox.heard_ms(), at_ms - _AGENT_SILENCE_MS)
        return frozenset(
            name
            for name in inventory.layout.managed_nodes - holders
            if inventory.nodes[name].state is NodeState.READY and not inventory.rows[name].is_powered_down
        )

    def start(self, launch: Launch) -> None:
        self._runs.start(launch, self._known_inventory(), self.check_user, now_ms())
        self._ticker.expect_news()

    def stop(self, run_id: str, deadline_ms: int) -> None:
        self._runs.stop(run_id, deadline_ms, now_ms())
        self._ticker.expect_news()

    def forget(self, run_id: str) -> None:
        self._runs.forget(run_id, now_ms())
        self._ticker.expect_news()

    def check_user(self, unix_user: str) -> None:
        account_for_work(unix_user, self._service)

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        if offset < 0 or limit < 0:
            raise InvalidInput("A log's offset and limit cannot be negative.")
        return self.inbox.read_log(source, offset, limit)

    def visit(self, task: LogSource, wanted: visit.Wanted) -> socket.socket:
        return visits.visit(self._commands, self._runs.entries, self.keyring.key, task, wanted)

    def close(self) -> None:
        self._wake = lambda: None
        self._ticker.close()
        self._runs.close()
        self._side_reader.shutdown()
        self.inbox.close()

    def steward(self, stewardship: Stewardship) -> None:
        self._stewardship = stewardship

    def order(self, orders: Sequence[NodeOrder]) -> None:
        if self._stewardship.mode == "read_only":
            return
        custody = self._custody
        custody.order(orders if self._stewardship.manages else (), self._foreign.lines.values())
        if custody.has_traces:
            self._admit(self._lines())
        if custody.attempts.take_news() or self._requeues.delayed:
            self._ticker.expect_news()

    def _admit(self, lines: Mapping[str, Job]) -> None:
        pinned = {reference: self._pins.nodes_of(reference) for reference in self._pins.pinned}
        admitted = self._custody.admitted(pinned | self._runs.tests(), lines, self._fences.nodes)
        self._custody.passes.take_back(admitted, lines)
        self._custody.passes.give(admitted, lines)

    def _lines(self) -> dict[str, Job]:
        return self._foreign.lines | {job.id: job for job in self._runs.jobs.lines.values()}

    def pin(self, pins: Sequence[Pin]) -> None:
        if not pins and not self._pins.pinned and not self._fences.nodes:
            return
        wanted = {pin.id.removeprefix(FOREIGN_PREFIX): pin.nodes for pin in pins} | self._runs.references(
            pins
        )
        lines = self._lines()
        # Room is also kept for a launch that Slurm has yet to take, as while its account is being made.
        due = [pin for pin in pins if pin.is_clear and not self._runs.is_unsubmitted(pin.id)]
        fenced: dict[str, int] = {}
        for pin in pins:
            fenced |= {node: max(pin.expires_ms, fenced.get(node, 0)) for node in pin.nodes}
        # A newcomer whose room is ready does not wait for the victims of another.
        ready = {node for pin in due for node in pin.nodes}
        fenced = {node: until_ms for node, until_ms in fenced.items() if node not in ready}
        staying = {key: nodes for key, nodes in wanted.items() if self._pins.nodes_of(key) == nodes}
        self._custody.passes.take_back(
            self._custody.admitted(staying | self._runs.tests(), lines, fenced), lines
        )
        self._pins.keep(wanted, lines)
        self._fences.keep(fenced, now_ms())
        self._admit(lines)
        if due:
            self._ticker.expect_news()

    def evict(self, jobs: Collection[ForeignJob]) -> None:
        lines = ((job, self._foreign.lines.get(job.id.removeprefix(FOREIGN_PREFIX))) for job in jobs)
        self._requeues.evict(
            [
                line
                for job, line in lines
                if line and line.holds_gpus and parse_time_ms(line.start_time) == job.started_ms
            ]
        )
        self._ticker.expect_news()
        self._on_news()

    def partitions(self) -> Mapping[str, tuple[str, ...]]:
        return self._known_inventory().layout.partitions

    def answers(self, node: str) -> bool:
        """A machine that hangs may still take connections. Only slurmctld's own pings tell."""
        row = self._known_inventory().rows.get(node)
        return row is not None and not row.has_fallen_silent and is_listening(row.address, int(row.port))

    def agents_heard_ms(self) -> Mapping[str, int]:
        return self.inbox.heard_ms()

    def inspect(self) -> list[Finding]:
        return inspect(
            self._commands, PROLOG_PATH, "root" if self._service else None, self.soperator.setting()
        )

    def check_names(self, spec: PoolSpec) -> None:
        check_names(spec)

    def changes_for(self, charter: Charter | None) -> list[str]:
        return self._accounts.changes(self._wanted(charter))

    def keep_to(self, charter: Charter | None) -> tuple[list[str], list[str]]:
        began_ms = now_ms()
        synced = self._accounts.sync(self._wanted(charter))
        self._runs.accounts_as_of_ms = began_ms
        return synced.done, synced.problems

    def why_unaccounted(self) -> str | None:
        site = self._site
        if site is not None and not (site.has_database and site.tracks_gpus):
            site = self._site = read_site(self._commands)
        if site is None or (site.has_database and site.tracks_gpus):
            return None
        cure = "gres/gpu in AccountingStorageTRES" if site.has_database else "slurmdbd"
        return (
            f"Slurm's accounting does not track GPUs. It needs {cure}: `gpupool cluster join` shows the lines"
        )

    def history_begins_ms(self) -> int | None:
        try:
            return history.history_begins_ms(self._commands)
        except Refused as refusal:
            raise Unavailable(refusal.message) from None

    def history(self, start_ms: int, end_ms: int, unended: Collection[tuple[str, int]]) -> History:
        running_ids = self._running_ids
        try:
            read = history.read_history(self._commands, start_ms, end_ms, self.inbox.seats.of, unended)
            return runaways.with_ends(self._commands, read, running_ids)
        except Refused as refusal:
            raise Unavailable(refusal.message) from None

    def take_late_news_ms(self) -> int | None:
        return self.inbox.seats.take_news()

    def _wanted(self, charter: Charter | None) -> Wanted | None:
        if charter is None:
            return None
        gpu_types = sorted({node.gpu_type for node in self._known_inventory().nodes.values()})
        return Wanted(charter.spec, self._info.owner, charter.submitters, tuple(gpu_types))

    def _known_inventory(self) -> Inventory:
        if self._inventory is None:
            raise Unavailable("slurmctld has not answered yet")
        return self._inventory

    def _on_news(self) -> None:
        self._wake()
