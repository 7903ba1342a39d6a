"""Who is asking."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"
    NODE = "node"
    """An agent's. Its token's user is the node's name, and it is never a `Caller`."""
    GATEWAY = "gateway"
    """A further gateway's, likewise."""


@dataclass(frozen=True, slots=True)
class Caller:
    user: str
    role: Role
    groups: frozenset[str] = frozenset()
    """Those that their identity provider named, with `*`. A token has none."""
