"""The waiting work."""

from bisect import bisect_left, insort

from gpupool.policy.demand import Ask, Demand


class Queue:
    """One line for each distinct ask, oldest first. If a line's head cannot start, nor can the rest."""

    __slots__ = ("demands", "heads", "lines")

    def __init__(self) -> None:
        self.demands: dict[str, Demand] = {}
        self.lines: dict[Ask, list[tuple[int, str]]] = {}
        self.heads: dict[Ask, Demand] = {}

    def add(self, demand: Demand) -> None:
        self.demands[demand.id] = demand
        line = self.lines.setdefault(demand.ask, [])
        insort(line, (demand.submitted_ms, demand.id))
        if line[0][1] == demand.id:
            self.heads[demand.ask] = demand

    def remove(self, demand_id: str) -> Demand:
        demand = self.demands.pop(demand_id)
        line = self.lines[demand.ask]
        place = bisect_left(line, (demand.submitted_ms, demand_id))
        del line[place]
        if not line:
            del self.lines[demand.ask], self.heads[demand.ask]
        elif place == 0:
            self.heads[demand.ask] = self.demands[line[0][1]]
        return demand

    def head(self, ask: Ask) -> Demand | None:
        return self.heads.get(ask)
