"""What goes into the store in one transaction, and what comes out of it at a start."""

from dataclasses import dataclass, field

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.clusters.ticket import Ticket
from gpupool.domain.credentials import Key, Token
from gpupool.domain.event import Event
from gpupool.domain.health.repair import NodeRecord, Treatment
from gpupool.domain.node import Node
from gpupool.domain.reservation import Reservation
from gpupool.domain.run import Run
from gpupool.domain.secret import Secret
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.workload import Workload
from gpupool.ledger.money.terms import ClosedMonth
from gpupool.ledger.record.facts import Entry


@dataclass(slots=True)
class Changes:
    """Records by their key. None deletes one."""

    policy: PoolSpec | None = None
    stewardship: Stewardship | None = None
    marks: dict[str, int] = field(default_factory=dict)
    """Points in time, by name."""
    nodes: dict[str, Node | None] = field(default_factory=dict)
    node_records: dict[str, NodeRecord | None] = field(default_factory=dict)
    treatments: dict[str, Treatment | None] = field(default_factory=dict)
    workloads: dict[str, Workload] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    reservations: dict[str, Reservation | None] = field(default_factory=dict)
    tickets: dict[str, Ticket] = field(default_factory=dict)
    tokens: dict[str, Token | None] = field(default_factory=dict)
    keys: dict[str, Key] = field(default_factory=dict)
    secrets: dict[str, Secret | None] = field(default_factory=dict)
    closed_months: dict[int, ClosedMonth | None] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in self.__slots__)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything that is live."""

    policy: PoolSpec
    stewardship: Stewardship
    marks: dict[str, int]
    nodes: list[Node]
    node_records: list[NodeRecord]
    treatments: list[Treatment]
    workloads: list[Workload]
    runs: list[Run]
    reservations: list[Reservation]
    tickets: list[Ticket]
    tokens: list[Token]
    keys: list[Key]
    secrets: list[Secret]
    closed_months: list[ClosedMonth]
    cost_centers: dict[str, str]
    """By team, those that are gone included."""
