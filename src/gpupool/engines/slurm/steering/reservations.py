"""The cluster's reservations: the site's, and those that the pool makes."""

from collections.abc import Iterable
from typing import NamedTuple

from gpupool.domain.clusters.slurm_names import RESERVATION_PREFIXES
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.notation import expand_hosts, parse_settings, parse_time_ms

# Slurm's UNLIMITED is a year.
FOR_GOOD = "Duration=3650-00:00:00"


class Reservation(NamedTuple):
    name: str
    nodes: tuple[str, ...]
    end_ms: int
    is_active: bool


def read_reservations(commands: Commands) -> list[Reservation]:
    lines = commands.run("scontrol", "--oneliner", "show", "reservation").splitlines()
    return [
        Reservation(
            fields["ReservationName"],
            expand_hosts(fields.get("Nodes", "")),
            parse_time_ms(fields.get("EndTime", "")) or 0,
            fields.get("State") == "ACTIVE",
        )
        for fields in map(parse_settings, lines)
        if "ReservationName" in fields
    ]


def named(reservations: Iterable[Reservation], prefix: str) -> dict[str, Reservation]:
    """By the rest of their names."""
    return {one.name.removeprefix(prefix): one for one in reservations if one.name.startswith(prefix)}


def of_the_site(reservations: Iterable[Reservation]) -> dict[str, str]:
    """The name of the one that each node is in now."""
    return {
        node: one.name
        for one in reservations
        if one.is_active and not one.name.startswith(RESERVATION_PREFIXES)
        for node in one.nodes
    }
