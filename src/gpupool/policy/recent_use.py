"""How much a team has used lately, which orders teams that are equally far under their quotas."""

import math

from gpupool.domain.units import DAY_MS, HOUR_MS, SECOND_MS

HALF_LIFE_MS = DAY_MS
MEMORY_MS = 14 * HALF_LIFE_MS
"""Use older than this has faded to nothing that matters."""
_MEAN_LIFE_MS = HALF_LIFE_MS / math.log(2)


class RecentUse:
    """GPU time that fades by half each day. Changes may be told in any order."""

    __slots__ = ("_as_of_ms", "_gpus", "_not_yet_faded_in")

    def __init__(self) -> None:
        self._gpus = 0
        self._not_yet_faded_in = 0.0
        self._as_of_ms = 0

    def change(self, gpus: int, at_ms: int) -> None:
        latest_ms = max(self._as_of_ms, at_ms)
        self._not_yet_faded_in = self._faded(latest_ms) + gpus * math.exp((at_ms - latest_ms) / _MEAN_LIFE_MS)
        self._as_of_ms = latest_ms
        self._gpus += gpus

    def gpu_seconds(self, now_ms: int) -> int:
        # What is held now counts an hour ahead, so that teams take turns within one decision.
        past_ms = _MEAN_LIFE_MS * (self._gpus - self._faded(max(now_ms, self._as_of_ms)))
        return round((past_ms + self._gpus * HOUR_MS) / SECOND_MS)

    def _faded(self, now_ms: int) -> float:
        return self._not_yet_faded_in * math.exp((self._as_of_ms - now_ms) / _MEAN_LIFE_MS)
