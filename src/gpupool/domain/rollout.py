"""What an endpoint remembers of its versions, so that an update can be undone."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpupool.domain.specs.endpoint import EndpointSpec


@dataclass(frozen=True, slots=True)
class Version:
    spec: EndpointSpec
    inherited_env: Mapping[str, str]
    revision: int


@dataclass(frozen=True, slots=True)
class Rollout:
    good: Version | None = None
    """The last version that served by itself. While it is not the one in force, an update is on trial."""
    earlier: Version | None = None
    """The good version before that."""
    give_up_ms: int | None = None
    """The last replica has made way, so requests wait. If none is ready by then, the update has failed."""
    failure: str = ""
    """Why the last update was undone."""
    failed_attempt: int | None = None
    """The replica whose log tells more."""
