"""The pool in Prometheus's text format, from one snapshot. What is unknown is absent."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gpupool.control.pool import Pool
from gpupool.control.telemetry.service import Telemetry
from gpupool.control.telemetry.survey import Seat, Survey
from gpupool.control.traffic.metrics import endpoint_families, live_endpoints
from gpupool.control.traffic.service import Traffic
from gpupool.control.views.pool_views import guarantee_infos, team_infos
from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.views.pool import GuaranteeInfo, TeamInfo
from gpupool.domain.views.telemetry import BUCKET_OF_STATE

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_READINGS = (
    ("reading.utilization", "utilization_ratio", "The share of the time in which a kernel ran."),
    (
        "reading.sm_activity",
        "sm_activity_ratio",
        "The share of the time in which each SM had work, averaged.",
    ),
    ("reading.memory_used_bytes", "memory_used_bytes", "Memory in use."),
    ("reading.memory_total_bytes", "memory_total_bytes", "All of its memory."),
    ("reading.power_w", "power_watts", "Power drawn."),
    ("reading.temperature_c", "temperature_celsius", "Temperature."),
    ("idle_s", "idle_seconds", "For how long it has been held and idle."),
)

_Series = Iterable[tuple[Sequence[str], float | None]]


class _Waiting(NamedTuple):
    team: str
    priority: str
    gpus: int
    submitted_ms: int


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def exposition(pool: Pool, telemetry: Telemetry, traffic: Traffic) -> bytes:
    with pool.reading():
        survey, waiting = telemetry.survey(), list(_waiting(pool))
        teams, guarantees = list(team_infos(pool)), list(guarantee_infos(pool))
        endpoints = live_endpoints(pool)
    seats = survey.seats()
    families = [
        *_pool(survey, seats),
        *_queue(waiting, survey.now_ms),
        *_teams(teams),
        *_guarantees(guarantees, seats),
        *_commitments(survey.spec),
        *endpoint_families(endpoints, traffic),
    ]
    return b"".join([generate_latest(_Families(families)), *_gpus(survey, seats)])


def _gauge(name: str, meaning: str, labels: Sequence[str], series: _Series) -> Metric:
    family = GaugeMetricFamily(f"gpupool_{name}", meaning, labels=labels)
    for values, amount in series:
        if amount is not None:
            family.add_metric(values, amount)
    return family


def _pool(survey: Survey, seats: Sequence[Seat]) -> Iterator[Metric]:
    virtual = str(any(node.virtual for node in survey.nodes)).lower()
    about = (survey.spec.name, survey.spec.engine, virtual)
    yield _gauge("pool_info", "Always 1.", ("pool", "engine", "virtual"), [(about, 1)])
    counts = Counter((seat.node.gpu_type, seat.state) for seat in seats)
    yield _gauge(
        "gpus",
        "GPUs by the ledger's bucket, with those in use split by state. They add up to the pool's.",
        ("gpu_type", "virtual", "bucket", "state"),
        (
            ((gpu_type, virtual, bucket, state), counts[gpu_type, state])
            for gpu_type in sorted({gpu_type for gpu_type, _ in counts})
            for state, bucket in BUCKET_OF_STATE.items()
        ),
    )
    ages = (((node.name,), survey.age_s(node)) for node in survey.nodes)
    yield _gauge("reading_age_seconds", "Since the node's last reading ended.", ("node",), ages)
    unread = Counter(seat.node.name for seat in seats if seat.reading is None or seat.reading.problem)
    real = (((node.name,), unread[node.name]) for node in survey.nodes if node.gpu_ids and not node.virtual)
    yield _gauge("unread_gpus", "GPUs of the node that have no fresh reading.", ("node",), real)


def _gpus(survey: Survey, seats: Sequence[Seat]) -> Iterator[bytes]:
    """Written here, since the library sorts and escapes the labels anew for each of 100,000 lines."""
    read = [seat for seat in seats if seat.reading]
    labels = [_labels(survey, seat) for seat in read]
    for field, name, meaning in _READINGS:
        yield generate_latest(_Families([_gauge(f"gpu_{name}", meaning, (), ())]))
        lines = (
            f"gpupool_gpu_{name}{{{of_gpu}}} {amount}\n"
            for of_gpu, amount in zip(labels, map(attrgetter(field), read), strict=True)
            if amount is not None
        )
        # A name from a cluster may hold any bytes.
        yield "".join(lines).encode(errors="replace")


def _labels(survey: Survey, seat: Seat) -> str:
    """In the order of their names, as the library has them."""
    project, team = survey.owner(seat)
    return (
        f'gpu="{seat.number}",gpu_type="{_escaped(seat.node.gpu_type)}",node="{_escaped(seat.node.name)}",'
        f'project="{_escaped(project)}",team="{_escaped(team)}",uuid="{_escaped(survey.uuid(seat))}",'
        f'workload="{_escaped(seat.holder and seat.holder.name)}"'
    )


def _escaped(text: str | None) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"") if text else ""


def _waiting(pool: Pool) -> Iterator[_Waiting]:
    for one in pool.workloads.values():
        if isinstance(one.spec, JobSpec) and one.demand_ids and pool.run_for(one.id) is None:
            yield _Waiting(one.team, one.priority, one.spec.gpus.gpus * one.spec.nodes, one.submitted_ms)
    for job, owner, priority in pool.foreign.values():
        if not job.placements:
            yield _Waiting(owner.team, priority, job.gpus * job.nodes, job.submitted_ms)


def _queue(waiting: Sequence[_Waiting], now_ms: int) -> Iterator[Metric]:
    lines: dict[tuple[str, str], list[_Waiting]] = {}
    for job in waiting:
        lines.setdefault((job.team, str(job.priority)), []).append(job)
    labels = ("team", "priority")
    yield _gauge("waiting_jobs", "Jobs that wait.", labels, ((key, len(jobs)) for key, jobs in lines.items()))
    gpus = ((key, sum(job.gpus for job in jobs)) for key, jobs in lines.items())
    yield _gauge("waiting_gpus", "GPUs that waiting jobs ask for.", labels, gpus)
    ages = (
        (key, max(0, now_ms - min(job.submitted_ms for job in jobs)) / 1000) for key, jobs in lines.items()
    )
    yield _gauge("oldest_waiting_seconds", "Since the oldest waiting job was submitted.", labels, ages)


def _teams(teams: Sequence[TeamInfo]) -> Iterator[Metric]:
    meanings = {
        "quota": "The team's quota.",
        "limit": "The most that the team may hold.",
        "in_use": "What the team holds outside guarantees.",
        "borrowed": "The part of that which is borrowed.",
    }
    for field, meaning in meanings.items():
        series = (((team.name, team.gpu_type), getattr(team, field)) for team in teams)
        yield _gauge(f"team_{field}_gpus", meaning, ("team", "gpu_type"), series)


def _guarantees(guarantees: Sequence[GuaranteeInfo], seats: Sequence[Seat]) -> Iterator[Metric]:
    labels = ("guarantee", "project")
    for field, name, meaning in (
        ("gpus", "gpus", "The guarantee's size."),
        ("held", "held_gpus", "What it holds, which is less while a block is on the move."),
        ("in_use", "in_use_gpus", "What its work holds."),
    ):
        series = (((one.name, one.project), getattr(one, field)) for one in guarantees)
        yield _gauge(f"guarantee_{name}", meaning, labels, series)
    breached = Counter(seat.guarantee for seat in seats if seat.has_stranger)
    seen = {
        *breached,
        *(seat.guarantee for seat in seats if seat.reading and seat.reading.processes is not None),
    }
    series = (((one.name, one.project), breached[one.name]) for one in guarantees if one.name in seen)
    yield _gauge("guarantee_stranger_gpus", "Its GPUs on which a stranger's process is seen.", labels, series)


def _commitments(spec: PoolSpec) -> Iterator[Metric]:
    labels = ("commitment", "gpu_type")
    named = [((name, one.gpu_type or ""), one) for name, one in spec.commitments.items()]
    yield _gauge("commitment_gpus", "The commitment's size.", labels, ((key, one.gpus) for key, one in named))
    for field, meaning in (("start", "it starts"), ("end", "it ends"), ("notice_by", "notice is due")):
        dated = ((key, getattr(one, field)) for key, one in named)
        series = ((key, parse_instant_ms(text, spec.zone) / 1000) for key, text in dated if text)
        yield _gauge(f"commitment_{field}_timestamp_seconds", f"When {meaning}.", labels, series)
