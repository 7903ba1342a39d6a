"""A fleet's history from files of faults, which say neither how large it is nor when it was quiet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import DAY_MS, DEFAULT_NODE_GPUS
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.periods import Period, joined, length_ms, within
from gpupool.ledger.record.outages import ListedFault, listed_outages
from gpupool.ledger.reliability.fleet import FleetHistory, Waste
from gpupool.ledger.reliability.prices import blended
from gpupool.ledger.reliability.question import Bounds


class FaultLists(NamedTuple):
    faults: Sequence[ListedFault]
    spans: Sequence[Period]
    """The time that each file shows."""
    warnings: Sequence[str] = ()


class ListedFleet(NamedTuple):
    """What the user says of the nodes that the files cover."""

    nodes: int | None = None
    node_gpus: int | None = None
    """Of the nodes whose size the files do not give."""
    contracts: Sequence[Contract] = ()


def listed_history(lists: FaultLists, fleet: ListedFleet, bounds: Bounds, now_ms: int) -> FleetHistory:
    shown = joined(lists.spans)
    covered = _covered(shown, bounds, now_ms)
    period = bounds.inside(Period(covered[0].start_ms, covered[-1].end_ms) if covered else Period(0, 0))
    watched, outages = within(covered, period), list(listed_outages(lists.faults, covered))
    sizes = {one.node: one.gpus for one in outages}
    if fleet.nodes and fleet.nodes < len(sizes):
        raise InvalidInput(
            f"--nodes is {fleet.nodes}, but {len(sizes)} different nodes have faults. "
            "Give the number of all nodes that the files cover, also those that never failed"
        )
    known = [gpus for gpus in sizes.values() if gpus]
    commonest = Counter(sorted(known)).most_common(1)
    usual = fleet.node_gpus or (commonest[0][0] if commonest else DEFAULT_NODE_GPUS)
    gpus = sum(known) + usual * (fleet.nodes - len(known)) if fleet.nodes else 0
    warnings = [*lists.warnings, *_warnings(shown, watched, period)]
    if not fleet.nodes:
        warnings.append(
            "a file of faults names only the nodes that failed, so availability and MTBF in GPU-hours are "
            "unknown. --nodes says how many it covers"
        )
    if outages and not known and not fleet.node_gpus:
        warnings.append(f"each node was taken to have {usual} GPUs. If that is wrong, give --node-gpus")
    return FleetHistory(
        pool=None,
        bounds=bounds,
        period=period,
        watched=watched,
        node_ms=fleet.nodes and fleet.nodes * length_ms(watched),
        gpu_ms=fleet.nodes and gpus * length_ms(watched),
        outages=outages,
        waste=[
            Waste(outage, False, blended(outage.gpus or usual, part, fleet.contracts, gpus))
            for outage in outages
            for part in within((Period(one.start_ms, one.end_ms) for one in outage.spells), period)
        ],
        warnings=warnings,
    )


def _covered(shown: Sequence[Period], bounds: Bounds, now_ms: int) -> list[Period]:
    """A period that is asked for says how far the files reach beyond their first and last fault."""
    if not shown:
        is_stated = bounds.start_ms is not None and bounds.end_ms is not None
        return within([bounds.around(Period(0, 0))], Period(0, now_ms)) if is_stated else []
    whole = Period(shown[0].start_ms, shown[-1].end_ms)
    start_ms, end_ms = bounds.around(whole)
    if end_ms < whole.start_ms or start_ms > whole.end_ms:
        return list(shown)
    edges = [Period(start_ms, whole.start_ms), Period(whole.end_ms, min(end_ms, now_ms))]
    return joined([*shown, *(one for one in edges if one.start_ms < one.end_ms)])


def _warnings(shown: Sequence[Period], watched: Sequence[Period], period: Period) -> Iterator[str]:
    if beyond_ms := length_ms(watched) - length_ms(within(shown, period)):
        yield (
            f"{beyond_ms / DAY_MS:,.1f} days of the period lie outside the times that the files show, and "
            "were taken to have no other faults"
        )
    if between_ms := length_ms([period]) - length_ms(watched):
        yield f"{between_ms / DAY_MS:,.1f} days between the files count as neither up nor down"
