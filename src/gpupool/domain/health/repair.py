"""What the pool keeps of each node's health, and of the repair that it is going through."""

from dataclasses import dataclass, field
from enum import StrEnum

from gpupool.domain.health.acceptance import Depth, StageResult
from gpupool.domain.health.rule import Action, Urgency

NODE_LOST = "node-lost"
BY_NAME = "name:"


@dataclass(frozen=True, slots=True)
class Fault:
    rule: str
    action: Action
    urgency: Urgency
    meaning: str
    at_ms: int
    subject: str = ""
    evidence: tuple[str, ...] = ()
    is_condition: bool = False
    """It is over when the monitor no longer reports it."""

    @property
    def gravity(self) -> tuple[int, bool]:
        return self.action.rank, self.urgency == "now"

    def __str__(self) -> str:
        return f"{self.rule}{self.subject and f' on {self.subject}'}: {self.meaning}"


class Step(StrEnum):
    QUEUED = "queued"
    """The node is still in service, since a cap or a hold keeps its drain back."""
    DRAIN = "drain"
    RESET = "reset"
    REBOOT = "reboot"
    REPLACE = "replace"
    TEST = "test"
    PARTNER = "partner"
    """Lent to another node's test."""
    WAIT = "wait"
    MAINTENANCE = "maintenance"
    RETURN = "return"
    """Only a test that was called off has yet to leave."""


@dataclass(frozen=True, slots=True)
class Exam:
    """One run of the acceptance test."""

    id: str
    nodes: tuple[str, ...]
    unix_user: str
    since_ms: int
    is_launched: bool = False
    """The engine has had it, so it is never started again."""
    is_called_off: bool = False
    read_ms: int | None = None
    """When its log was first looked at."""
    reads: int = 0


@dataclass(frozen=True, slots=True)
class Trial:
    """How far a node has come through its acceptance."""

    depth: Depth = "standard"
    failures: int = 0
    is_alone_sound: bool = False
    partner: str | None = None
    failed_with: tuple[str, ...] = ()
    pair_fault: Fault | None = None
    """What the pair showed. It is the partner's if the node passes with another."""


@dataclass(frozen=True, slots=True)
class Repair:
    id: str
    cause: str
    began_ms: int
    step: Step
    step_ms: int
    remedy: Action
    """What is done once the node is empty, or was done last."""
    urgency: Urgency
    fault: Fault | None = None
    """The latest. None while the outage is a planned one."""
    untreated: Fault | None = None
    """The gravest line in the log that has not had its remedy."""
    note: str = ""
    """What it waits for."""
    told: str = ""
    """What a person was last asked for."""
    boot_id: str = ""
    """The boot that the remedy is to end."""
    is_asked: bool = False
    """The provider has taken the step's request."""
    tries: int = 0
    retry_ms: int | None = None
    remedies: int = 0
    was_replaced: bool = False
    treated_with: Action | None = None
    """What is on the hardware's record since its last test."""
    awaits_test: bool = False
    """Its remedy is behind it, but its test could not run."""
    is_held: bool = False
    """Too many nodes showed its fault at once."""
    is_approved: bool = False
    """By an admin, so no hold applies, and no cap on drains."""
    may_replace: bool = False
    """An admin allows one replacement, whatever the cap."""
    doubted_partners: tuple[str, ...] = ()
    crashed_since_ms: int | None = None
    """Jobs that have failed on the node since then are its victims."""
    trial: Trial = Trial()
    exam: Exam | None = None


@dataclass(frozen=True, slots=True)
class NodeRecord:
    name: str
    boot_id: str = ""
    """Empty until its monitor has spoken."""
    booted_ms: int = 0
    sequence: int = -1
    """Of the last event of this boot's kernel log that was counted."""
    hardware: tuple[str, ...] = ()
    """Its GPUs' UUIDs, those that have gone missing included."""
    is_new_hardware: bool = False
    """Until the loop has taken note."""
    was_reachable: bool = False
    """Otherwise it proves nothing that it cannot be reached."""
    excused_until_ms: int = 0
    """It said that it was shutting down."""
    waived: tuple[str, ...] = ()
    """Conditions in spite of which an admin has put it back in service."""
    is_spare: bool = False
    kept_for: tuple[str, ...] = ()
    """Jobs that a fault has thrown out, and that have yet to start again."""
    kept_until_ms: int = 0
    maintenance: str | None = None
    """Why an admin has drained it."""
    news: Fault | None = None
    """The gravest that the loop has yet to take up."""
    repair: Repair | None = None
    watched_ms: int = 0
    """Since its monitor first spoke."""
    tested_ms: int | None = None
    stages: tuple[StageResult, ...] = ()
    speeds: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def sets_node_apart(self) -> bool:
        return bool(self.repair or self.is_spare or self.kept_for)

    @property
    def identity(self) -> tuple[str, ...]:
        """Only where no GPU was ever seen does the name have to do."""
        return self.hardware or (BY_NAME + self.name,)


@dataclass(frozen=True, slots=True)
class Treatment:
    """A remedy that some hardware was given."""

    id: str
    repair_id: str
    node: str
    hardware: tuple[str, ...]
    rule: str
    remedy: Action
    at_ms: int
