"""What every node's agent sends, through the agent's own client: three TLS connections for each node."""

import heapq
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from benchmarks.scale.looped_pool import wall_clock_ms
from benchmarks.scale.site import OWNER
from gpupool.agent.uplink import Uplink
from gpupool.domain.errors import PoolError
from gpupool.domain.health.report import HealthReport
from gpupool.domain.node import Node
from gpupool.domain.units import DAY_MS
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.domain.wire.agent_messages import HELLO_S, Delivery, TaskUpdate
from gpupool.domain.wire.readings import GpuProcess, GpuReading, NodeReading

LOG_LINE_EVERY_S = 30.0
_LOG_LINE = b"step 48210 | loss 2.1374 | grad_norm 0.412 | lr 2.4e-4 | 41,250 tokens/s | 38.1% MFU\n"
_SHARE_WITH_CHANGES = 0.1
"""Of deliveries. A GPU then went idle or came back, so that the samples make three readings and not one."""
_SENDERS = {"readings": 64, "health": 64, "logs": 64}
_CONNECTORS = 8
_RETRY_S = 1.0
_LOOK_S = 0.05


class Task(NamedTuple):
    run_id: str
    rank: int
    gpus: Sequence[int]


class Machine(NamedTuple):
    credential: AgentCredential
    node: Node
    tasks: list[Task]


def heartbeat(node: Node) -> HealthReport:
    return HealthReport(boot_id=node.name, uptime_ms=DAY_MS, hardware=node.gpu_ids)


class _Agent:
    """Each method sends once, and returns in how many seconds it is due again."""

    def __init__(self, machine: Machine) -> None:
        self.uplinks = [Uplink(machine.credential) for _ in range(3)]
        self._machine = machine
        self._chance = random.Random(machine.credential.node)
        self._read_to_ms = 0
        self._is_connected = False
        self._offsets = dict.fromkeys((task[:2] for task in machine.tasks), 0)
        self._lines = 0

    def readings(self) -> float:
        now_ms, parts = wall_clock_ms(), 3 if self._chance.random() < _SHARE_WITH_CHANGES else 1
        since_ms = self._read_to_ms or now_ms - 1000
        cuts = [since_ms + (now_ms - since_ms) * part // parts for part in range(parts + 1)]
        next_s = self.uplinks[0].deliver_readings(list(map(self._reading, cuts, cuts[1:])), has_more=False)
        self._read_to_ms = now_ms
        return next_s

    def health(self) -> float:
        return self.uplinks[1].deliver_health(heartbeat(self._machine.node)).next_s

    def logs(self) -> float:
        """Its tasks take turns, and it says hello where their lines are too far apart."""
        if not self._is_connected:
            self.uplinks[2].close()
            self.uplinks[2].fetch_key()
        self._is_connected = False
        turns = max(len(self._offsets), round(LOG_LINE_EVERY_S / HELLO_S))
        self._lines += 1
        due = list(self._offsets)[self._lines % turns :][:1]
        updates = tuple(self._line(*task) for task in due)
        for task, receipt in zip(due, self.uplinks[2].deliver(Delivery(updates)).tasks, strict=True):
            self._offsets[task] = receipt.offset
        self._is_connected = True
        return LOG_LINE_EVERY_S / turns

    def _line(self, run_id: str, rank: int) -> TaskUpdate:
        at = self._offsets[run_id, rank]
        return TaskUpdate(run_id=run_id, rank=rank, tag="a", owner=OWNER, after=at, offset=at, log=_LOG_LINE)

    def _reading(self, start_ms: int, end_ms: int) -> NodeReading:
        run_ids = {index: task.run_id for task in self._machine.tasks for index in task.gpus}
        gpus = tuple(
            self._gpu(index, uuid, run_ids.get(index), end_ms - start_ms)
            for index, uuid in enumerate(self._machine.node.gpu_ids)
        )
        return NodeReading(start_ms=start_ms, end_ms=end_ms, source="nvml", gpus=gpus)

    def _gpu(self, index: int, uuid: str, run_id: str | None, length_ms: int) -> GpuReading:
        load = self._chance.uniform(0.6, 1) if run_id else 0.0
        memory_bytes, power_w = int(load * 70 * 2**30), 70 + 600 * load
        process = GpuProcess(
            pid=4000 + index,
            name="python",
            unix_user=OWNER,
            memory_bytes=memory_bytes,
            is_traced=True,
            run_id=run_id,
        )
        return GpuReading(
            uuid=uuid,
            index=index,
            name="NVIDIA H100 80GB HBM3",
            utilization=load,
            sm_activity=0.8 * load,
            memory_used_bytes=memory_bytes,
            memory_total_bytes=80 * 2**30,
            power_w=power_w,
            energy_mj=int(power_w * length_ms),
            temperature_c=30 + 40 * load,
            processes=(process,) if run_id else (),
        )


class Stream:
    """One kind of message from every node. A few threads take turns at them."""

    def __init__(self, sends: Sequence[Callable[[], float]], is_over: threading.Event) -> None:
        self.waits_s: list[float] = []
        """From when each message was due until its answer."""
        self.failures: Counter[str] = Counter()
        self.unheard = set(range(len(sends)))
        self._sends = sends
        self._is_over = is_over
        self._due: list[tuple[float, int]] = []
        self._lock, self._turn = threading.Lock(), threading.Lock()

    def connect(self, first: int) -> None:
        """A few at a time, since both ends of every handshake are on this machine."""
        for number in range(first, len(self._sends), _CONNECTORS):
            if not self._is_over.is_set():
                self._send(number, time.monotonic(), share_of_pause=random.random())

    def keep_sending(self) -> None:
        while due := self._next_due():
            self._send(due[1], due[0])

    def _next_due(self) -> tuple[float, int] | None:
        with self._turn:
            while not self._is_over.is_set():
                with self._lock:
                    left_s = self._due[0][0] - time.monotonic() if self._due else _LOOK_S
                    if left_s <= 0:
                        return heapq.heappop(self._due)
                time.sleep(min(left_s, _LOOK_S))
        return None

    def _send(self, number: int, due_s: float, share_of_pause: float = 1) -> None:
        began_s = time.monotonic()
        try:
            next_s = self._sends[number]()
        except PoolError as error:
            self.failures[error.message] += 1
            next_s = _RETRY_S
        else:
            self.unheard.discard(number)
            self.waits_s.append(time.monotonic() - due_s)
        with self._lock:
            heapq.heappush(self._due, (began_s + next_s * share_of_pause, number))


Fleet = dict[str, Stream]


@contextmanager
def running_fleet(machines: Sequence[Machine]) -> Iterator[Fleet]:
    agents, is_over = list(map(_Agent, machines)), threading.Event()
    fleet = {kind: Stream([getattr(one, kind) for one in agents], is_over) for kind in _SENDERS}
    senders = [
        threading.Thread(target=work)
        for kind, stream in fleet.items()
        for work in (
            *(partial(stream.connect, one) for one in range(_CONNECTORS)),
            *[stream.keep_sending] * _SENDERS[kind],
        )
    ]
    for sender in senders:
        sender.start()
    try:
        yield fleet
    finally:
        is_over.set()
        for sender in senders:
            sender.join()
        for uplink in (uplink for agent in agents for uplink in agent.uplinks):
            uplink.close()
