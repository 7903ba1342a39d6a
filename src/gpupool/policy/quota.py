"""Rule 3: which of a team's runs are within its quota, and which are borrowed."""

from bisect import bisect_left, bisect_right
from collections.abc import Set
from itertools import accumulate
from typing import NamedTuple

from gpupool.policy.demand import CLAIMED, RUNNING, STOPPING, Demand, Holding

NO_RUNS: Set[str] = frozenset()


class _Filling(NamedTuple):
    borrowed: set[str]
    taken: list[int]
    """How much of the quota is taken at each place in the order. Past its end, all of it is."""


class Account:
    """One team's hold on one GPU type, outside guarantees.

    Runs fill the quota by priority, then age. One that does not fit whole is borrowed and takes none of
    it. So starting a borrowed run never makes another run borrowed, which is why evictions come to an end.
    """

    __slots__ = (
        "_filling",
        "_gpus",
        "_ranks",
        "active",
        "active_gpus",
        "gpus_later",
        "gpus_now",
        "limit",
        "quota",
        "unentitled",
        "version",
    )

    def __init__(self, quota: int, limit: int | None) -> None:
        self.quota = quota
        self.limit = limit
        self.active: list[str] = []
        """What runs or has a claim, in order. Kept only where there is a quota or a limit."""
        self.unentitled: set[str] = set()
        """Active work that is borrowed however little the team has: without a quota, or without GPUs."""
        self._ranks: list[tuple[int, int, str]] = []
        self._gpus: list[int] = []
        self.active_gpus = 0
        self.gpus_now = 0
        self.gpus_later = 0
        self._filling: _Filling | None = None
        self.version = 0
        """Grows whenever `active` changes."""

    def count(self, holding: Holding, sign: int) -> None:
        """With 1 as it enters, and -1 as it leaves."""
        demand, phase = holding.demand, holding.phase
        gpus = sign * demand.ask.gpus * demand.ask.nodes
        if phase is not CLAIMED:
            self.gpus_now += gpus
        if phase is not STOPPING:
            self.gpus_later += gpus
        if phase is not RUNNING and phase is not CLAIMED:
            return
        self.active_gpus += gpus
        if not (self.quota and gpus):
            (set.add if sign > 0 else set.discard)(self.unentitled, demand.id)
        if self.quota or self.limit is not None:
            self._filling, self.version, rank = None, self.version + 1, demand.rank
            place = bisect_left(self._ranks, rank)
            if sign < 0:
                del self.active[place], self._ranks[place], self._gpus[place]
            else:
                self.active.insert(place, demand.id)
                self._ranks.insert(place, rank)
                self._gpus.insert(place, gpus)

    @property
    def past_quota(self) -> Set[str]:
        """The borrowed runs of a team that has a quota. The same object until one enters or leaves."""
        if not self.quota or self.active_gpus <= self.quota:
            return NO_RUNS
        return (self._filling or self._fill()).borrowed

    def is_inside(self, demand: Demand) -> bool:
        """For work that is running or has a claim. Work without GPUs has no part in a quota."""
        if not self.quota or not demand.ask.gpus:
            return False
        return self.active_gpus <= self.quota or demand.id not in (self._filling or self._fill()).borrowed

    def would_be_inside(self, demand: Demand) -> bool:
        gpus = demand.ask.gpus * demand.ask.nodes
        if not 0 < gpus <= self.quota:
            return False
        if self.active_gpus + gpus <= self.quota:
            return True
        taken, place = (self._filling or self._fill()).taken, bisect_left(self._ranks, demand.rank)
        return place < len(taken) and taken[place] + gpus <= self.quota

    def _fill(self) -> _Filling:
        taken = list(accumulate(self._gpus, initial=0))
        del taken[bisect_right(taken, self.quota) :]
        borrowed, place = set(), len(taken) - 1
        while place < len(self.active) and taken[-1] < self.quota:
            fits = taken[-1] + self._gpus[place] <= self.quota
            taken.append(taken[-1] + self._gpus[place] * fits)
            if not fits:
                borrowed.add(self.active[place])
            place += 1
        borrowed.update(self.active[place:])
        self._filling = _Filling(borrowed, taken)
        return self._filling

    def excess_now(self, gpus: int) -> int:
        """How far over its limit the team would be with this many more GPUs, right now."""
        return 0 if self.limit is None or not gpus else max(0, self.gpus_now + gpus - self.limit)

    def excess_later(self, gpus: int) -> int:
        return 0 if self.limit is None or not gpus else max(0, self.gpus_later + gpus - self.limit)
