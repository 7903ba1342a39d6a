"""Which guarantees a replay has, and which service fills each."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.specs.pool import Guarantee
from gpupool.planner.notes import Notes
from gpupool.planner.sizing.services import Load


class Guaranteed(NamedTuple):
    guarantees: dict[str, Guarantee]
    """Each has its GPU type."""
    loads: dict[str, list[Load]]
    """By GPU type. Those that name a guarantee can run in it."""


def with_guarantees(
    stated: Mapping[str, Guarantee],
    asked: Mapping[str, int],
    loads: Mapping[str, list[Load]],
    runs: pl.DataFrame,
    notes: Notes,
) -> Guaranteed:
    """`asked` resizes a stated guarantee, or gives a service one of its own."""
    guarantees = dict(stated)
    typed = [(gpu_type, load) for gpu_type, of_type in loads.items() for load in of_type]
    for name, gpus in asked.items():
        named = [(gpu_type, load) for gpu_type, load in typed if name in (load.name, load.pool)]
        if name in guarantees:
            before = guarantees[name]
        elif named:
            gpu_type, load = named[0]
            name = _guarantee_of(load, gpu_type, guarantees) or name
            before = guarantees.get(name) or Guarantee.model_construct(
                gpus=gpus, project=load.project or load.pool, gpu_type=gpu_type, block=load.replica_gpus
            )
        else:
            hint = did_you_mean(name, {*guarantees, *(load.name for _, load in typed)})
            raise InvalidInput(
                f"--guarantee names '{name}', which is neither a guarantee nor a service.{hint}"
            )
        guarantees[name] = before.model_copy(update={"gpus": -(-gpus // before.block) * before.block})
    guarantees = {name: one for name, one in guarantees.items() if one.gpus}
    used_by_jobs = dict(runs.select("guarantee", "gpu_type").drop_nulls().unique().sort("*").rows())
    linked: dict[str, list[Load]] = {gpu_type: [] for gpu_type in loads}
    for gpu_type, load in typed:
        if (filled := _guarantee_of(load, gpu_type, guarantees)) is not None:
            guarantees[filled] = guarantees[filled].model_copy(update={"gpu_type": gpu_type})
        linked[gpu_type].append(load._replace(guarantee=filled))
    used = {load.guarantee for of_type in linked.values() for load in of_type} | used_by_jobs.keys()
    for name, guarantee in list(guarantees.items()):
        gpu_type = guarantee.gpu_type or used_by_jobs.get(name) or min(loads)
        guarantees[name] = guarantee.model_copy(update={"gpu_type": gpu_type})
        if gpu_type not in loads:
            notes.warn(
                f"guarantee {name} is of {gpu_type} GPUs, of which the history has none. It is left out"
            )
            del guarantees[name]
        elif name not in used:
            notes.warn(
                f"nothing in the history runs in guarantee {name}, so its {guarantee.gpus} GPUs stand idle"
            )
    return Guaranteed(guarantees, linked)


def _guarantee_of(load: Load, gpu_type: str, guarantees: Mapping[str, Guarantee]) -> str | None:
    """The one that it named when it ran, or else its project's."""
    fitting = {
        name: one
        for name, one in guarantees.items()
        if one.gpu_type in (None, gpu_type) and one.block >= load.replica_gpus
    }
    if load.guarantee in fitting:
        return load.guarantee
    own = load.project or load.pool
    return next(
        (name for name, one in fitting.items() if own in (name, one.project) or name == load.name), None
    )
