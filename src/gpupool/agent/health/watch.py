"""What the checks that are made again and again have in common."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gpupool.health.sightings import Findings

if TYPE_CHECKING:
    from gpupool.health.profiles import Profiles

Clock = Callable[[], float]
"""In seconds. It times what is seen, and no deadline."""

UNTIL_TOLD: Mapping[str, int] = {"nvlinks": 0, "pcie_lanes": 0, "ports": 0}
"""Before the control plane says what the node should have: a site may want less than a model usually has."""


class Pace(NamedTuple):
    look_s: float = 20.0
    driver_deadline_s: float = 25.0
    scripts_s: float = 60.0
    script_deadline_s: float = 30.0


class Watch(Protocol):
    """It serves for one boot."""

    def look(self, expected: Mapping[str, int]) -> Findings: ...

    def close(self) -> None: ...


def profiles_of(expected: Mapping[str, int]) -> "Profiles":
    """The specs take a third of a second to load, so a node with nothing to compare does without."""
    from gpupool.domain.specs.health import Expected, Health
    from gpupool.health.profiles import Profiles

    # The control plane has checked the numbers.
    own = Expected().model_copy(
        update={key: expected[key] for key in Expected.model_fields if key in expected}
    )
    return Profiles(Health().model_copy(update={"expect": {"own": own}}), "own")
