"""How many more nodes keep a pool whole while some are being repaired."""

from bisect import bisect_left
from math import exp, lgamma, log, log1p

from gpupool.domain.errors import InvalidInput
from gpupool.planner.faults import FaultRate

_WORST_DOWN_SHARE = 0.75


def spare_nodes(nodes: int, rate: FaultRate, availability: float) -> int:
    """The fewest with which `nodes` are up for this share of the time. Spares fail too."""
    if not nodes or not rate.down_share:
        return 0
    if rate.down_share > _WORST_DOWN_SHARE:
        raise InvalidInput(
            f"nodes would be down {rate.down_share:.0%} of the time, which no spares make up for. Say with "
            "--nodes how many the faults cover, or state a rate with --node-mtbf and --repair-time"
        )
    most = 1
    while _share_whole(nodes, most, rate) < availability:
        most *= 2
    return bisect_left(
        range(most), True, key=lambda spares: _share_whole(nodes, spares, rate) >= availability
    )


def _share_whole(nodes: int, spares: int, rate: FaultRate) -> float:
    """The worse of two views: nodes fail each on its own, or together as they did in the record."""
    total, down = nodes + spares, rate.down_share
    apart = sum(
        exp(_log_choose(total, count) + count * log(down) + (total - count) * log1p(-down))
        for count in range(spares + 1)
    )
    drawn = min(total, rate.fleet)
    too_many = sum(
        share * _more_than(spares, drawn, count, rate.fleet) for count, share in rate.together.items()
    )
    return min(apart, 1 - too_many)


def _more_than(spares: int, drawn: int, down: int, fleet: int) -> float:
    """The chance of that among nodes drawn from a fleet of which some are down."""
    counts = range(max(spares + 1, drawn - (fleet - down)), min(down, drawn) + 1)
    ways = (_log_choose(down, count) + _log_choose(fleet - down, drawn - count) for count in counts)
    return sum(exp(way - _log_choose(fleet, drawn)) for way in ways)


def _log_choose(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)
