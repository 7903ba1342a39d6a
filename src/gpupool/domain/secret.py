"""A secret of a project or of the control plane, as the pool keeps it."""

from dataclasses import dataclass

CONTROL_PLANE = ""
"""The project of the control plane's own secrets. No real one has this name, so no run can get them."""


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
