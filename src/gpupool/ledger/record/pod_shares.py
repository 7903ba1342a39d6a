"""How many GPUs of one node each of others' pods is billed for: what the pool's runs leave, oldest first."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Share(NamedTuple):
    gpus: int
    since_ms: int


def changed_shares(
    shares: Mapping[str, Share], held: Mapping[str, int], room: int, freed: Mapping[int, int]
) -> Iterator[tuple[str, Share]]:
    """`room` is what runs leave in the end, and `freed` what that gained at each moment, or lost."""
    shares = dict(shares)
    spare = room - sum(freed.values()) - sum(share.gpus for share in shares.values())
    for at_ms in sorted(freed):
        spare += freed[at_ms]
        for pod in list(shares if spare > 0 else reversed(shares)):
            gpus, since_ms = shares[pod]
            if more := max(min(spare, held[pod] - gpus), -gpus):
                spare -= more
                shares[pod] = Share(gpus + more, max(at_ms, since_ms))
                yield pod, shares[pod]
