"""What one stage saw, before it is judged."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpupool.health.examination import Check, not_run


class Outcome(NamedTuple):
    checks: Sequence[Check]
    detail: str = ""
    """What is said if it passes."""
    speeds: Mapping[str, dict[str, float]] = {}
    has_broken_off: bool = False
    """A tool crashed or hung, which a fault of the node may explain."""


def could_not_run(why: str, has_broken_off: bool = False) -> Outcome:
    return Outcome([not_run("stage", why, is_essential=True)], has_broken_off=has_broken_off)
