"""What is wrong with the readings, in a few lines however many nodes there are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpupool.control.telemetry.board import Latest
from gpupool.control.telemetry.strangers import Sighting
from gpupool.domain.node import Node
from gpupool.domain.printable import printable
from gpupool.domain.units import MINUTE_MS, SECOND_MS, format_duration
from gpupool.ledger.measures.node_clock import NodeClock

_MOST_LINES = 5
_MOST_NAMES = 3


def breach_warnings(sightings: Iterable[Sighting]) -> list[str]:
    facts = (sighting.fact for sighting in sightings)
    return _few(
        [f"guarantee {fact.guarantee} is breached by {printable(fact.process, ' ')}" for fact in facts],
        "breaches",
    )


def reading_warnings(
    nodes: Iterable[Node],
    latest: Mapping[str, Latest],
    clocks: Mapping[str, NodeClock],
    now_ms: int,
    up_ms: int,
) -> list[str]:
    """`up_ms` is for how long readings have been taken."""
    troubled: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes:
        if (clock := clocks.get(node.name)) is not None and not node.virtual:
            for trouble in _troubles(node, latest.get(node.name), clock, now_ms, up_ms):
                troubled[trouble].append(node.name)
    return _few(
        [f"{_named(names)}: {trouble}" for trouble, names in troubled.items()], "troubles with readings"
    )


def _troubles(node: Node, latest: Latest | None, clock: NodeClock, now_ms: int, up_ms: int) -> Iterator[str]:
    if clock.offset_ms:
        apart = format_duration(round(abs(clock.offset_ms) / SECOND_MS) * SECOND_MS)
        way = "behind" if clock.offset_ms > 0 else "ahead"
        yield f"the clock is about {apart} {way}, which GPU readings are corrected for. Set it with NTP"
    if latest is None or not latest.is_fresh(now_ms):
        if latest is not None or up_ms > MINUTE_MS:
            yield "GPU readings have stopped, so its hours are unmeasured"
    elif not latest.look.gpus and latest.look.problem:
        yield f"no GPU readings: {printable(latest.look.problem, ' ')}"
    else:
        by_problem: defaultdict[str | None, list[str]] = defaultdict(list)
        for index in range(len(node.gpu_ids)):
            by_problem[latest.problem_of(index)].append(str(index))
        for problem, indices in by_problem.items():
            if problem is not None:
                yield f"no reading of GPU {', '.join(indices)}: {printable(problem, ' ')}"


def _named(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"node{'s' if len(names) > 1 else ''} {', '.join(names[:_MOST_NAMES])}{more}"


def _few(lines: list[str], what: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"and {more} more {what}"] if more > 1 else lines
