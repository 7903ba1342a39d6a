"""Rule 3: which of a team's runs are within its quota, and which are borrowed."""

from bisect import bisect_left, insort

from gpupool.policy.demand import Demand, Holding


class Account:
    """One team's hold on one GPU type, outside guarantees.

    Runs fill the quota by priority, then age. One that does not fit whole is borrowed and takes none of
    it. So starting a borrowed run never makes another run borrowed, which is why evictions come to an end.
    """

    __slots__ = ("_filled", "active", "active_gpus", "gpus_later", "gpus_now", "limit", "quota")

    def __init__(self, quota: int, limit: int | None) -> None:
        self.quota = quota
        self.limit = limit
        self.active: list[tuple[tuple[int, int, str], int]] = []
        self.active_gpus = 0
        self.gpus_now = 0
        self.gpus_later = 0
        self._filled: tuple[set[str], list[int]] | None = None

    def enter(self, holding: Holding) -> None:
        if holding.is_active:
            insort(self.active, (holding.demand.rank, holding.demand.ask.total_gpus))
        self._count(holding, holding.demand.ask.total_gpus)

    def leave(self, holding: Holding) -> None:
        if holding.is_active:
            del self.active[bisect_left(self.active, (holding.demand.rank, 0))]
        self._count(holding, -holding.demand.ask.total_gpus)

    def _count(self, holding: Holding, gpus: int) -> None:
        self.gpus_now += gpus if holding.occupies else 0
        self.gpus_later += gpus if holding.stays else 0
        if holding.is_active:
            self.active_gpus += gpus
            self._filled = None

    def is_inside(self, demand: Demand) -> bool:
        """For work that is running or has a claim. Work without GPUs has no part in a quota."""
        if not self.quota or not demand.ask.gpus:
            return False
        if self.active_gpus <= self.quota:
            return True
        return demand.id in (self._filled or self._fill())[0]

    def would_be_inside(self, demand: Demand) -> bool:
        gpus = demand.ask.total_gpus
        if not 0 < gpus <= self.quota:
            return False
        if self.active_gpus + gpus <= self.quota:
            return True
        return gpus <= (self._filled or self._fill())[1][bisect_left(self.active, (demand.rank, 0))]

    def _fill(self) -> tuple[set[str], list[int]]:
        """The runs that are inside, and how much of the quota is left at each place in the order."""
        inside, left = set(), [self.quota]
        for (_, _, demand_id), gpus in self.active:
            fits = gpus <= left[-1]
            left.append(left[-1] - gpus if fits else left[-1])
            if fits:
                inside.add(demand_id)
        self._filled = inside, left
        return self._filled

    def excess_now(self, gpus: int) -> int:
        """How far over its limit the team would be with this many more GPUs, right now."""
        return self._excess(self.gpus_now, gpus)

    def excess_later(self, gpus: int) -> int:
        return self._excess(self.gpus_later, gpus)

    def _excess(self, held: int, gpus: int) -> int:
        return 0 if self.limit is None or not gpus else max(0, held + gpus - self.limit)
