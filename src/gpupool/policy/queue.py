"""The waiting work."""

from bisect import bisect_left, insort

from gpupool.policy.demand import Ask, Demand


class Queue:
    """One line for each distinct ask, oldest first. If a line's head cannot start, nor can the rest."""

    __slots__ = ("demands", "lines")

    def __init__(self) -> None:
        self.demands: dict[str, Demand] = {}
        self.lines: dict[Ask, list[tuple[int, str]]] = {}

    def add(self, demand: Demand) -> None:
        self.demands[demand.id] = demand
        insort(self.lines.setdefault(demand.ask, []), (demand.submitted_ms, demand.id))

    def remove(self, demand_id: str) -> Demand:
        demand = self.demands.pop(demand_id)
        line = self.lines[demand.ask]
        del line[bisect_left(line, (demand.submitted_ms, demand_id))]
        if not line:
            del self.lines[demand.ask]
        return demand

    def head(self, ask: Ask) -> Demand | None:
        line = self.lines.get(ask)
        return self.demands[line[0][1]] if line else None
