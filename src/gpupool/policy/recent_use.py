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
        if at_ms > self._as_of_ms:
            self._not_yet_faded_in *= math.exp((self._as_of_ms - at_ms) / _MEAN_LIFE_MS)
            self._not_yet_faded_in += gpus
            self._as_of_ms = at_ms
        else:
            self._not_yet_faded_in += gpus * math.exp((at_ms - self._as_of_ms) / _MEAN_LIFE_MS)
        self._gpus += gpus

    def gpu_seconds(self, now_ms: int) -> int:
        faded = self._not_yet_faded_in
        if now_ms > self._as_of_ms:
            faded *= math.exp((self._as_of_ms - now_ms) / _MEAN_LIFE_MS)
        # What is held now counts an hour ahead, so that teams take turns within one decision.
        return round((_MEAN_LIFE_MS * (self._gpus - faded) + self._gpus * HOUR_MS) / SECOND_MS)
