"""From the demand that cannot wait to the services of a replay."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from gpupool.domain.specs.endpoint import MAX_REPLICAS, EndpointSpec
from gpupool.domain.specs.pool import Guarantee
from gpupool.planner.curves import NO_ROWS, Curve
from gpupool.planner.question import PlanQuestion
from gpupool.planner.replay.scenario import Service
from gpupool.policy.demand import SERVING, Ask

_KEYS = ("pool", "apart", "team", "project", "kind", "replica_gpus", "guarantee")
_ENDPOINT = EndpointSpec.model_validate(
    {"kind": "endpoint", "name": "planned", "command": "serve", "replicas": {"min": 1, "max": MAX_REPLICAS}}
)


class Load(NamedTuple):
    """What one service wants over time."""

    name: str
    pool: str
    apart: str
    team: str
    project: str | None
    kind: Literal["requests", "demand"]
    replica_gpus: int
    guarantee: str | None
    replicas: Curve
    """Grown, and not yet whole."""

    @property
    def gpus(self) -> Curve:
        whole = self.replicas.rounded_up()
        return whole._replace(values=whole.values * self.replica_gpus)


def loads_of(served: pl.DataFrame, length_ms: int, growth: float) -> list[Load]:
    loads, seen = [], Counter[str]()
    served = served.with_columns(pl.col("replicas") * growth).sort(_KEYS, maintain_order=True)
    for key, rows in served.partition_by(_KEYS, as_dict=True).items():
        pool, apart, team, project, kind, replica_gpus, guarantee = key
        curve = Curve.of(rows, length_ms, "replicas")
        if curve.peak:
            name = project or team
            seen[name] += 1
            name += f" ({seen[name]})" * (seen[name] > 1)
            loads.append(Load(name, pool, apart, team, project, kind, replica_gpus, guarantee, curve))
    return loads


def service_of(load: Load, gpu_type: str, question: PlanQuestion) -> Service:
    ask = Ask(
        load.team, SERVING, load.replica_gpus, 1, gpu_type, guarantee=load.guarantee, siblings=load.name
    )
    spec = _ENDPOINT if load.kind == "requests" else None
    # A replica at its stated throughput has its target of requests in flight.
    curve = load.replicas.rounded_up(1 / spec.target_concurrency if spec else 1)
    times_ms, loads = (
        array("q", one.astype(np.int64).tobytes()) for one in (curve.edges_ms[:-1], curve.values)
    )
    return Service(load.name, ask, times_ms, loads, spec, question.cold_start_ms if spec else 0)


def never_lent(
    loads: list[Load], guarantees: Mapping[str, Guarantee], limits: Mapping[str, int | None], length_ms: int
) -> Curve:
    """The GPUs that no job can have: all of each guarantee, and the services' up to their teams' limits."""
    held = [NO_ROWS]
    shared: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for load in loads:
        if load.guarantee is None:
            shared[load.team].append(load.gpus.as_rows())
    for name, guarantee in guarantees.items():
        inside = [load for load in loads if load.guarantee == name]
        curve = Curve.of(pl.concat([NO_ROWS, *(load.gpus.as_rows() for load in inside)]), length_ms)
        held.append(curve._replace(values=curve.values * 0 + guarantee.gpus).as_rows())
        if inside:
            spill = curve._replace(values=(curve.values - guarantee.gpus).clip(0))
            shared[inside[0].team].append(spill.as_rows())
    for team, rows in shared.items():
        curve = Curve.of(pl.concat(rows), length_ms)
        held.append(curve._replace(values=curve.values.clip(0, limits.get(team))).as_rows())
    return Curve.of(pl.concat(held), length_ms)
