"""What the ledger records, and the spans of time that follow from it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpupool.domain.clusters.history import Loss
from gpupool.domain.health.outage import Stage
from gpupool.domain.priority import Priority

Condition = Literal["up", "down", "unknown"]
WITHDRAWAL_MS = -1
"""An entry of None at this time withdraws all that was recorded of its subject before it."""


@dataclass(frozen=True, slots=True)
class NodeFact:
    gpu_ids: tuple[str, ...]
    gpu_type: str
    condition: Condition
    virtual: bool = False
    stage: Stage | None = None
    """With `cause`, set where the pool itself has taken the node out of service."""
    cause: str | None = None
    """It stays the same from the start of an outage to its end."""


@dataclass(frozen=True, slots=True)
class BlockFact:
    gpu_ids: tuple[str, ...]
    guarantee: str
    project: str
    team: str


@dataclass(frozen=True, slots=True)
class RunFact:
    gpu_ids: tuple[str, ...]
    gpu_type: str
    workload: str
    project: str
    team: str
    user: str
    guarantee: str | None = None
    """The one that it names, also where it has spilled."""
    is_in_block: bool = False
    priority: Priority = Priority.NORMAL
    submitted_ms: int | None = None


@dataclass(frozen=True, slots=True)
class EvictionFact:
    """Holds from the order to leave until the run has gone."""

    gpu_ids: tuple[str, ...]
    workload: str


@dataclass(frozen=True, slots=True)
class LossFact:
    """Holds over the part of a run that has to be done again: from its last checkpoint to its end."""

    gpus: int
    gpu_type: str
    workload: str
    project: str
    team: str
    user: str
    cause: Loss

    @property
    def gpu_ids(self) -> tuple[str, ...]:
        """It holds none: its run does."""
        return ()


@dataclass(frozen=True, slots=True)
class StrangerFact:
    """Holds while a process that is no part of a guarantee's work is seen on its GPUs."""

    gpu_ids: tuple[str, ...]
    guarantee: str
    process: str
    """In words."""


Fact = NodeFact | BlockFact | RunFact | EvictionFact | LossFact | StrangerFact
FACT_TYPES: dict[str, type[Fact]] = {
    "node": NodeFact,
    "block": BlockFact,
    "run": RunFact,
    "eviction": EvictionFact,
    "loss": LossFact,
    "stranger": StrangerFact,
}


def subject_of(kind: type[Fact], name: str) -> str:
    return next(f"{prefix}/{name}" for prefix, known in FACT_TYPES.items() if known is kind)


class Entry(NamedTuple):
    """An observation: from `at_ms` on, this is so of the subject. None says that nothing is."""

    at_ms: int
    subject: str
    fact: Fact | None


class Span(NamedTuple):
    subject: str
    start_ms: int
    end_ms: int | None
    fact: Fact


def derive_spans(entries: Iterable[Entry]) -> list[Span]:
    """Entries come in the order they were recorded; a late one takes its place by its time."""
    by_subject: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.at_ms == WITHDRAWAL_MS and entry.fact is None:
            by_subject[entry.subject].clear()
        by_subject[entry.subject].append(entry)
    spans = []
    for subject, history in by_subject.items():
        history.sort(key=lambda entry: entry.at_ms)
        ends: list[int | None] = [entry.at_ms for entry in history[1:]]
        for entry, end_ms in zip(history, [*ends, None], strict=True):
            if entry.fact is not None and end_ms != entry.at_ms:
                spans.append(Span(subject, entry.at_ms, end_ms, entry.fact))
    return spans


def clip(spans: Iterable[Span], start_ms: int, end_ms: int) -> list[tuple[int, int, Span]]:
    """The part of each span that is inside the period, which includes its start and not its end."""
    clipped = []
    for span in spans:
        _, since_ms, until_ms, _ = span
        first_ms = since_ms if since_ms > start_ms else start_ms
        last_ms = end_ms if until_ms is None or until_ms > end_ms else until_ms
        if first_ms < last_ms:
            clipped.append((first_ms, last_ms, span))
    return clipped
