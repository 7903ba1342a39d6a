"""Gathers a kernel log's messages into symptoms, in bounded memory. One fault prints many lines."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpupool.health.examination import MOST_EVIDENCE, MOST_EVIDENCE_LENGTH, Symptom
from gpupool.health.kernel_messages import Sign, sign_in

BURST_S = 180
MOST_SYMPTOMS = 10_000

_OFF_THE_BUS, _SWITCH_LINK_DOWN = "xid-79", "sxid-20034"


class Message(NamedTuple):
    text: str
    at_s: float | None = None
    """On any clock, since only differences count."""
    node: str | None = None
    line: int | None = None


class TooManySymptoms(Exception):
    pass


@dataclass
class _Tally:
    line: int | None
    last_s: float | None
    times: int = 0
    bursts: int = 1
    evidence: list[str] = field(default_factory=list)


class Causes:
    """A GPU that falls off the bus takes its links to every switch with it."""

    def __init__(self) -> None:
        self._last_lost: dict[str | None, tuple[Sign, float | None]] = {}

    def of(self, sign: Sign, message: Message) -> Sign:
        if sign.rule == _OFF_THE_BUS:
            self._last_lost[message.node] = sign, message.at_s
        elif sign.rule == _SWITCH_LINK_DOWN and message.node in self._last_lost:
            lost, lost_s = self._last_lost[message.node]
            if _is_close(lost_s, message.at_s):
                return lost
        return sign


class KernelLog:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str | None, Sign], _Tally] = {}
        self._causes = Causes()

    def add(self, message: Message) -> bool:
        """Whether it showed anything."""
        if (sign := sign_in(message.text)) is None:
            return False
        key = message.node, self._causes.of(sign, message)
        if key not in self._tallies and len(self._tallies) == MOST_SYMPTOMS:
            raise TooManySymptoms
        tally = self._tallies.setdefault(key, _Tally(message.line, message.at_s))
        tally.times += 1
        tally.bursts += not _is_close(tally.last_s, message.at_s)
        tally.last_s, text = message.at_s, message.text[:MOST_EVIDENCE_LENGTH]
        if len(tally.evidence) < MOST_EVIDENCE and text not in tally.evidence:
            tally.evidence.append(text)
        return True

    def symptoms(self) -> list[Symptom]:
        return [
            Symptom(sign.rule, sign.subject, one.evidence, node, one.line, one.times, one.bursts)
            for (node, sign), one in self._tallies.items()
        ]


def _is_close(earlier_s: float | None, later_s: float | None) -> bool:
    return earlier_s is None or later_s is None or abs(later_s - earlier_s) <= BURST_S
