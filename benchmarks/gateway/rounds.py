"""Gives each proxy the same load in turn, and compares them."""

import statistics
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import uvloop

from benchmarks.gateway.load import Carried, WrongAnswer
from benchmarks.gateway.proxies import Proxy

Load = Callable[[int], Awaitable[Carried]]
"""Takes the proxy's port."""


class Sample(NamedTuple):
    cpu_s: float
    carried: Carried

    @property
    def us_a_request(self) -> float:
        return 1e6 * self.cpu_s / self.carried.requests

    @property
    def us_a_chunk(self) -> float:
        return 1e6 * self.cpu_s / self.carried.tokens

    @property
    def chunks_a_read(self) -> float:
        return self.carried.tokens / self.carried.reads


def interleave(proxies: Sequence[Proxy], load: Load, rounds: int) -> dict[str, list[Sample]]:
    """Each round begins with the next proxy, so that none always follows the same other."""
    samples: dict[str, list[Sample]] = {proxy.name: [] for proxy in proxies}
    for number in range(rounds):
        first = number % len(proxies)
        for proxy in (*proxies[first:], *proxies[:first]):
            before_s = proxy.cpu_s()
            try:
                carried = uvloop.run(load(proxy.port))
            except WrongAnswer as error:
                raise SystemExit(f"{proxy.name} answered wrongly: {error}") from None
            samples[proxy.name].append(Sample(proxy.cpu_s() - before_s, carried))
    return samples


def ratio(figures: Mapping[str, Sequence[float]], ours: str, theirs: str) -> float:
    """The median of each round's ratio, since neighbours in time share the machine's mood."""
    return statistics.median(a / b for a, b in zip(figures[ours], figures[theirs], strict=True))
