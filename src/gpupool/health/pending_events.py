"""The kernel log's events that wait for the control plane, merged by rule and part."""

from gpupool.domain.health.report import MOST_SIGHTINGS
from gpupool.health.examination import MOST_EVIDENCE, Symptom
from gpupool.health.sightings import Seen, gravity_of, is_grave


class PendingEvents:
    """They always fit one report. When there are too many, the mildest go."""

    def __init__(self) -> None:
        self.has_grave = False
        self._events: dict[tuple[str, str], Seen] = {}
        self._least_gravity = 0
        """No event has less."""

    def __bool__(self) -> bool:
        return bool(self._events)

    def add(self, event: Seen) -> None:
        rule, subject, evidence = event.symptom[:3]
        if earlier := self._events.get((rule, subject)):
            first, last = (earlier, event) if earlier.sequence < event.sequence else (event, earlier)
            evidence = list(dict.fromkeys([*first.symptom.evidence, *last.symptom.evidence]))[:MOST_EVIDENCE]
            event = Seen(Symptom(rule, subject, evidence), first.since_s, last.sequence)
        elif len(self._events) == MOST_SIGHTINGS and not self._made_room(gravity_of(rule)):
            return
        self._events[rule, subject] = event
        self.has_grave |= is_grave(rule)

    def take(self) -> list[Seen]:
        """Add them again if they could not be delivered."""
        events = list(self._events.values())
        self._events, self._least_gravity, self.has_grave = {}, 0, False
        return events

    def _made_room(self, gravity: int) -> bool:
        if gravity <= self._least_gravity:
            return False
        mildest = min(self._events, key=lambda key: gravity_of(key[0]))
        self._least_gravity = gravity_of(mildest[0])
        if gravity > self._least_gravity:
            del self._events[mildest]
        return gravity > self._least_gravity
