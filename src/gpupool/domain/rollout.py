"""What an endpoint remembers of its versions, so that an update can be undone."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpupool.domain.specs.endpoint import EndpointSpec


@dataclass(frozen=True, slots=True)
class Version:
    spec: EndpointSpec
    inherited_env: Mapping[str, str]
    revision: int
    startup_ms: int = 0
    """How long its slowest replica took to become ready."""


@dataclass(frozen=True, slots=True)
class Rollout:
    good: Version | None = None
    """The last version that served by itself. While it is not the one in force, an update is on trial."""
    earlier: Version | None = None
    """The good version before that."""
    guaranteed: int = 0
    """How many replicas were in the guarantee before the change. Until they are again, it goes first."""
    failure: str = ""
    """Why the last update was undone."""
    failed_attempt: int | None = None
    """The replica whose log tells more."""
