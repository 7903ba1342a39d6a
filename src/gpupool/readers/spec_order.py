"""Puts specs that are applied together in an order in which each follows what it waits for."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.parsing import Spec
from gpupool.readers.spec_file import WrittenSpec


def prerequisites(spec: Spec) -> tuple[str, ...]:
    return (*spec.after, *spec.after_any) if spec.kind == "job" else ()


def in_order_of_dependencies(specs: Sequence[WrittenSpec]) -> list[WrittenSpec]:
    """Otherwise they keep the order in which they were written, which is their age in the queue."""
    sorter = TopologicalSorter({number: _awaited_by(one.spec, specs) for number, one in enumerate(specs)})
    try:
        sorter.prepare()
    except CycleError as error:
        first, *others = cycle = [specs[number] for number in reversed(error.args[1])]
        path = " waits for ".join(
            [str(first.spec.name), ", which waits for ".join(str(one.spec.name) for one in others)]
        )
        key = "after" if cycle[1].spec.name in getattr(first.spec, "after", ()) else "after_any"
        with first.located():
            raise InvalidInput(f"a dependency cycle: {path}. Nothing was applied", (key,)) from None
    ordered, ready = [], list[int]()
    while sorter.is_active():
        for number in sorter.get_ready():
            heappush(ready, number)
        sorter.done(number := heappop(ready))
        ordered.append(specs[number])
    return ordered


def _awaited_by(spec: Spec, specs: Sequence[WrittenSpec]) -> list[int]:
    """A spec that names no project may turn out to be in any."""
    names, project = prerequisites(spec), getattr(spec, "project", None)
    return [
        number
        for number, other in enumerate(specs if names else ())
        if other.spec.name in names
        and (project is None or getattr(other.spec, "project", None) in (None, project))
    ]
