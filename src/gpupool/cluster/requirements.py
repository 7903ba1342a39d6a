"""Which installed distributions some requirements come to."""

import importlib.metadata
import sys
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def required_by(distribution: importlib.metadata.Distribution, extras: Iterable[str]) -> list[Requirement]:
    settings = [{"extra": extra} for extra in ("", *extras)]
    listed = map(Requirement, distribution.requires or ())
    return [one for one in listed if one.marker is None or any(map(one.marker.evaluate, settings))]


def closure(requirements: Iterable[str], path: list[str] | None = None) -> dict[str, str]:
    """Versions by name. What is not installed is left out."""
    found = reversed(list(importlib.metadata.distributions(path=path or sys.path)))
    installed = {canonicalize_name(one.name or ""): one for one in found}
    versions: dict[str, str] = {}
    due, seen = list(map(Requirement, requirements)), set()
    while due:
        wanted = due.pop()
        name = canonicalize_name(wanted.name)
        if name in installed and (key := (name, frozenset(wanted.extras))) not in seen:
            seen.add(key)
            versions[name] = installed[name].version
            due += required_by(installed[name], wanted.extras)
    return versions
