"""One service of a replay: the replicas that it wants, and how much of its load they were ready for."""

from gpupool.planner.replay.agenda import Agenda
from gpupool.planner.replay.scenario import Service
from gpupool.policy.autoscaler import Autoscaler
from gpupool.policy.demand import Demand, Holding
from gpupool.policy.state import PoolState


class Replicas:
    """A replica's id is its service's position, a slash and a number of its own."""

    def __init__(
        self, position: int, service: Service, length_ms: int, state: PoolState, agenda: Agenda
    ) -> None:
        self.service = service
        self._prefix = f"{position}/"
        self._length_ms = length_ms
        self._state = state
        self._agenda = agenda
        self._autoscaler = Autoscaler(0)
        self._per_replica = service.spec.target_concurrency if service.spec else 1
        self._made = 0
        self._waiting: dict[str, None] = {}
        self._shared: dict[str, int] = {}
        """Those that run, oldest first, with when each started."""
        self._guaranteed: dict[str, int] = {}
        self._ready: set[str] = set()
        self._load = 0
        self._counted_ms = 0
        self._review_ms: int | None = None
        self.wanted_ms = self.served_ms = 0
        """Load times time."""
        self.gpu_ms = 0
        if service.times_ms:
            agenda.add(service.times_ms[0], self._take_load)
            agenda.add(length_ms, self._close)

    @property
    def is_short(self) -> bool:
        """After a decision: a replica has neither GPUs nor a claim on any."""
        return bool(self._waiting) and any(one in self._state.queue.demands for one in self._waiting)

    def start(self, holding: Holding, now_ms: int) -> None:
        replica = holding.demand.id
        del self._waiting[replica]
        (self._shared if holding.block is None else self._guaranteed)[replica] = now_ms
        # What runs when the history begins was started before it.
        if self.service.cold_start_ms and now_ms:
            number = int(replica.removeprefix(self._prefix))
            self._agenda.add(now_ms + self.service.cold_start_ms, self._become_ready, number)
        else:
            self._count(now_ms)
            self._ready.add(replica)

    def crash(self, replica: str, now_ms: int) -> None:
        self._count(now_ms)
        self._remove(replica, now_ms)
        self._add()

    def _become_ready(self, now_ms: int, number: int) -> None:
        replica = f"{self._prefix}{number}"
        if replica in self._shared or replica in self._guaranteed:
            self._count(now_ms)
            self._ready.add(replica)

    def _take_load(self, now_ms: int, step: int) -> None:
        self._count(now_ms)
        times_ms, self._load = self.service.times_ms, self.service.loads[step]
        if step + 1 < len(times_ms) and times_ms[step + 1] < self._length_ms:
            self._agenda.add(times_ms[step + 1], self._take_load, step + 1)
        self._review(now_ms, 0)

    def _review(self, now_ms: int, _: int) -> None:
        if now_ms >= self._length_ms:
            return
        spec = self.service.spec
        if spec is None:
            self._scale_to(self._load, now_ms)
            return
        self._scale_to(self._autoscaler.wanted(spec, self._load, now_ms), now_ms)
        review_ms = self._autoscaler.next_change_ms(spec)
        if review_ms is not None and review_ms != self._review_ms:
            self._agenda.add(review_ms, self._review)
        self._review_ms = review_ms

    def _close(self, now_ms: int, _: int) -> None:
        self._scale_to(0, now_ms)
        self._load = 0

    def _scale_to(self, wanted: int, now_ms: int) -> None:
        self._count(now_ms)
        missing = wanted - len(self._waiting) - len(self._shared) - len(self._guaranteed)
        for _ in range(missing):
            self._add()
        for _ in range(-missing):
            self._remove(next(reversed(self._waiting or self._shared or self._guaranteed)), now_ms)

    def _add(self) -> None:
        self._made += 1
        replica = f"{self._prefix}{self._made}"
        self._waiting[replica] = None
        self._state.enqueue(Demand(replica, self.service.ask, 0))

    def _remove(self, replica: str, now_ms: int) -> None:
        self._state.remove(replica, now_ms)
        self._ready.discard(replica)
        if replica in self._waiting:
            del self._waiting[replica]
            return
        since_ms = (self._shared if replica in self._shared else self._guaranteed).pop(replica)
        self.gpu_ms += (now_ms - since_ms) * self.service.ask.gpus

    def _count(self, now_ms: int) -> None:
        """Before any change to the load or to the ready replicas."""
        passed_ms, self._counted_ms = now_ms - self._counted_ms, now_ms
        self.wanted_ms += passed_ms * self._load
        self.served_ms += passed_ms * min(self._load, len(self._ready) * self._per_replica)
