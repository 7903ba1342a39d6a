"""A project's secret, as the pool keeps it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Secret:
    id: str
    project: str
    name: str
    sealed: str
    """The value, encrypted."""
    user: str
    set_ms: int


def secret_id(project: str, name: str) -> str:
    return f"{project}/{name}"
