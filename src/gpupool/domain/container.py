"""A container that a run's command is to run in."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Container:
    image: str
