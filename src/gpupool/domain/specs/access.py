"""How people reach a pool and sign in to it."""

import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from gpupool.domain.specs.fields import DurationMs, Label, OneOrMany, Section, Variable, lower_case
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS

EVERYONE = "*"
"""In a list of groups: whoever the provider signs in."""

Groups = Annotated[tuple[Label, ...], OneOrMany, Field(max_length=1000)]


def is_private_or_tls(url: str) -> bool:
    """Over anything else, secrets would cross a network in the clear."""
    parts = urlsplit(url)
    try:
        is_loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback)


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[\w./~%+:@-]*)?", url):
        raise ValueError(f"{url!r} is not an address. Write it like https://pool.example.com")
    urlsplit(url).port  # noqa: B018 - it raises for a port out of range
    return url


def _check_host(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9._-]+", name):
        raise ValueError(f"{name!r} is not a host's name. Write it like pool.example.com, with no port")
    return name.removesuffix(".")


_Url = Annotated[Label, AfterValidator(_check_url)]
_Host = Annotated[Label, BeforeValidator(lower_case), AfterValidator(_check_host)]


class Oidc(Section):
    issuer: _Url
    client_id: Label
    secret: Variable | None = None
    scopes: Annotated[tuple[Label, ...], OneOrMany, Field(max_length=100)] = ()
    """With none: email, profile, and groups where the provider offers that."""
    user_claim: Label = "email"
    groups_claim: Label = "groups"
    admins: Groups = ()
    members: Groups = ()
    viewers: Groups = ()

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, url: str) -> str:
        if not is_private_or_tls(url):
            raise ValueError("a provider on another machine must be reached over https")
        return url.removesuffix("/.well-known/openid-configuration")

    @field_validator("admins")
    @classmethod
    def _check_admins(cls, groups: tuple[str, ...]) -> tuple[str, ...]:
        if EVERYONE in groups:
            raise ValueError("that would let whoever can sign in run any code. Name the admins' groups")
        return groups


class Access(Section):
    url: _Url | None = None
    hosts: Annotated[tuple[_Host, ...], OneOrMany, Field(max_length=100)] = ()
    session_ms: DurationMs = Field(12 * HOUR_MS, alias="session")
    oidc: Oidc | None = None

    @field_validator("url")
    @classmethod
    def _check_root(cls, url: str | None) -> str | None:
        if url and urlsplit(url).path.strip("/"):
            raise ValueError("the console must be at the root of its host. Leave the path out")
        return url and url.rstrip("/").lower()

    @field_validator("session_ms")
    @classmethod
    def _check_session(cls, length_ms: int) -> int:
        if not MINUTE_MS <= length_ms <= 30 * DAY_MS:
            raise ValueError("a session lasts from 1m to 30d")
        return length_ms
