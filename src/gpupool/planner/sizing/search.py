"""Finds the fewest nodes that pass, where more nodes usually help, but not always."""

from collections.abc import Callable, Sequence

from gpupool.domain.errors import PoolError
from gpupool.planner.sizing.finding import Finding

NEIGHBOURS_BELOW = 3
NEIGHBOURS_ABOVE = 2
_MOST_DOUBLINGS = 10

TrySizes = Callable[[Sequence[int], bool], list[Finding | None]]
"""Takes sizes in nodes, and whether a replay may give up."""


def neighbours(answer: int, least: int) -> range:
    """The sizes around an answer that are replayed whole."""
    return range(max(least, answer - 1), answer + NEIGHBOURS_ABOVE + 1)


class Search:
    """No size is replayed twice, unless one that gave up is later wanted whole."""

    def __init__(self, try_sizes: TrySizes, floor: int) -> None:
        self._try_sizes = try_sizes
        self.floor = floor
        """Anything smaller is known to fail."""
        self._tried: dict[int, Finding | None] = {}

    @property
    def findings(self) -> list[Finding]:
        return [finding for _, finding in sorted(self._tried.items()) if finding is not None]

    def whole(self, sizes: Sequence[int]) -> list[Finding]:
        new = [size for size in dict.fromkeys(sizes) if self._tried.get(size) is None]
        self._tried.update(zip(new, self._try_sizes(new, False), strict=True))
        return [finding for size in sizes if (finding := self._tried[size]) is not None]

    def passing(self, sizes: Sequence[int]) -> list[int]:
        sizes = [size for size in sizes if size >= self.floor]
        new = [size for size in sizes if size not in self._tried]
        self._tried.update(zip(new, self._try_sizes(new, True), strict=True))
        return [size for size in sizes if (finding := self._tried[size]) and finding.meets_target]

    def fewest(self, guess: int) -> int:
        """`guess` is so likely to pass that it is tried only if nothing smaller does."""
        failing, passes = self.floor - 1, self._bisect(self.floor - 1, max(guess, self.floor))
        for doublings in range(_MOST_DOUBLINGS + 1):
            if self.passing([passes]):
                return self.lowest_near(self._bisect(failing, passes) if doublings else passes)
            failing, passes = passes, passes + (max(1, guess // 16) << doublings)
        raise PoolError(f"not even {failing:,} nodes meet the target. Raise --max-wait, or the teams' limits")

    def near(self, size: int, within: float) -> int:
        """A size that has been replayed whole may do in its place."""
        known = (one.nodes for one in self.findings if abs(one.nodes - size) <= within)
        return min(known, key=lambda nodes: abs(nodes - size), default=size)

    def _bisect(self, failing: int, passes: int) -> int:
        while passes - failing > 1:
            middle = (passes + failing) // 2
            failing, passes = (failing, middle) if self.passing([middle]) else (middle, passes)
        return passes

    def lowest_near(self, passes: int) -> int:
        """From the smallest size that has passed so far, goes down while a neighbour passes too."""
        passes = min([passes, *(one.nodes for one in self.findings if one.meets_target)])
        while lower := self.passing(range(passes - NEIGHBOURS_BELOW, passes)):
            passes = lower[0]
        return passes
