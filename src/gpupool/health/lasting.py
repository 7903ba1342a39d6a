"""Which symptoms have lasted long enough to be believed."""

from collections import deque
from collections.abc import Iterable

from gpupool.health.examination import Symptom
from gpupool.health.sightings import Seen

_UNBROKEN_S = {"port-down": 4 * 60, "fabric-not-ready": 5 * 60}
_THROTTLING = ("power-brake", "hardware-slowdown", "running-hot")
_THROTTLED_S, _WITHIN_S = 6 * 60, 10 * 60
_LONGEST_STEP_S = 60
"""One look does not speak for more time than this."""

_Key = tuple[str, str]


class Lasting:
    def __init__(self) -> None:
        self._since_s: dict[_Key, float] = {}
        self._throttled: dict[_Key, tuple[Symptom, deque[tuple[float, float]]]] = {}
        """With the start and end of each step in which it was seen."""
        self._looked_s: float | None = None

    def conditions(self, symptoms: Iterable[Symptom], now_s: float) -> tuple[Seen, ...]:
        """Give it all that one look found."""
        found = {(symptom.rule, symptom.subject): symptom for symptom in symptoms}
        began_s = now_s if self._looked_s is None else max(self._looked_s, now_s - _LONGEST_STEP_S)
        self._looked_s = now_s
        for key in [key for key in found if key[0] in _THROTTLING]:
            steps = self._throttled[key][1] if key in self._throttled else deque()
            steps.append((began_s, now_s))
            self._throttled[key] = found.pop(key), steps
        found |= self._sustained(now_s)
        self._since_s = {key: self._since_s.get(key, now_s) for key in found}
        return tuple(
            Seen(found[key], since_s)
            for key, since_s in self._since_s.items()
            if now_s - since_s >= _UNBROKEN_S.get(key[0], 0)
        )

    def _sustained(self, now_s: float) -> dict[_Key, Symptom]:
        sustained, first_s = {}, now_s - _WITHIN_S
        for key, (symptom, steps) in list(self._throttled.items()):
            while steps and steps[0][1] <= first_s:
                steps.popleft()
            if not steps:
                del self._throttled[key]
            elif (total_s := sum(end_s - max(start_s, first_s) for start_s, end_s in steps)) >= _THROTTLED_S:
                span = f"for {total_s // 60:.0f} of the last {_WITHIN_S // 60} minutes"
                sustained[key] = symptom._replace(evidence=[f"{one}, {span}" for one in symptom.evidence])
        return sustained
