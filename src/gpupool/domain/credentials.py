"""API tokens, sessions, nodes' and gateways' secrets, and inference keys. Only their digests are stored."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from gpupool.domain.role import Role

TOKEN_PREFIX = "gpupool_token_"
NODE_PREFIX = "gpupool_node_"
GATEWAY_PREFIX = "gpupool_gateway_"
SESSION_PREFIX = "gpupool_session_"
LINK_PREFIX = "gpupool_link_"
KEY_PREFIX = "gpupool_key_"
SECRET_BYTES = 32


def digest_of(secret: str) -> str:
    # Secrets are 256 random bits, so a fast unsalted hash gives nothing away.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    digest: str
    user: str
    role: Role
    created_ms: int
    expires_ms: int | None = None
    revoked_ms: int | None = None
    kind: Literal["token", "session", "link"] = "token"
    """A session is a browser's. A link starts one, once."""
    parent_digest: str | None = None
    """Of the token that it was made from, and ends with."""
    issuer: str | None = None
    """Of the identity provider that vouched for it. Then its role follows from `groups` and the policy."""
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Key:
    id: str
    digest: str
    project: str
    endpoint: str | None
    """None opens every endpoint of the project."""
    user: str
    created_ms: int
    revoked_ms: int | None = None
    name: str | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    priority: Literal["normal", "low"] = "normal"
