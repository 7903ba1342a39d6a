"""Routes for API tokens and inference keys."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Admin, Anyone, Member, bearer_token
from gpupool.api.services import Plane, ThisProcess
from gpupool.control.access import credentials, sessions
from gpupool.control.access import keys as inference_keys
from gpupool.control.views.pool_views import absent_gateways
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.role import Role
from gpupool.domain.specs.fields import Label, Name, UserName
from gpupool.domain.views.pool import KeyInfo, TokenInfo

router = APIRouter(tags=["credentials"])


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: UserName | None = Field(None, description="The caller, unless given.")
    role: Literal["admin", "member", "viewer"] | None = Field(
        None, description="Unless given: admin for the caller, member for anyone else."
    )
    node: Label | None = Field(None, description="For this node's agent, instead of for a user.")
    gateway: Name | None = Field(None, description="For a further gateway of this name.")
    expires: Label | None = Field(None, description="A duration from now, or a time.")


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    endpoint: Label | None = Field(None, description="Without one, the key opens all of the project's.")
    project: Name | None = None
    name: Label | None = Field(None, description="Whose it is, for lists and reports.")
    requests_per_minute: int | None = Field(None, ge=1, le=10**9)
    tokens_per_minute: int | None = Field(None, ge=1, le=10**12)
    priority: Literal["normal", "low"] = Field(
        "normal", description="A low key's requests wait behind all others, and never make an endpoint evict."
    )


@router.post("/tokens", status_code=201)
def create_token(caller: Admin, plane: Plane, process: ThisProcess, request: TokenRequest) -> TokenInfo:
    if request.gateway is not None:
        if request.user or request.role or request.node:
            raise InvalidInput(
                "a gateway's credential has no user, role or node. Leave those out", ("gateway",)
            )
        door = process.gateway_contact()
        with plane.pool.changing():
            return credentials.create_gateway_token(
                plane.pool, caller.user, request.gateway, door, request.expires
            )
    if request.node is not None:
        if request.user or request.role:
            raise InvalidInput("a node's credential has no user or role. Leave those out", ("node",))
        contact = process.agent_contact()
        with plane.pool.changing():
            return credentials.create_node_token(
                plane.pool, caller.user, request.node, contact, request.expires
            )
    role = Role(request.role or (Role.MEMBER if request.user else caller.role))
    with plane.pool.changing():
        return credentials.create_token(
            plane.pool, caller.user, request.user or caller.user, role, request.expires
        )


@router.get("/tokens")
def tokens(caller: Anyone, plane: Plane) -> list[TokenInfo]:
    """An admin sees all, and others their own."""
    with plane.pool.reading():
        return credentials.list_tokens(plane.pool, caller)


@router.delete("/tokens/{token_id}")
def revoke_token(caller: Member, plane: Plane, token_id: str) -> TokenInfo:
    with plane.pool.changing():
        return credentials.revoke_token(plane.pool, caller, token_id)


class SignInLink(BaseModel):
    url: str | None = Field(description="Where browsers reach the pool, if the policy says.")
    path: str


@router.post("/sign-in-links", status_code=201)
def create_sign_in_link(_: Anyone, plane: Plane, request: Request) -> SignInLink:
    """It signs one browser in to the console as the caller, within ten minutes."""
    with plane.pool.changing():
        link = sessions.create_link(plane.pool, bearer_token(request.headers))
    # Browsers send no fragment, so the secret stays out of proxies' logs.
    return SignInLink(url=plane.pool.public_url, path=f"/sign-in#{link.secret}")


@router.post("/keys", status_code=201)
def create_key(caller: Member, plane: Plane, request: KeyRequest) -> KeyInfo:
    with plane.pool.changing():
        key = inference_keys.create_key(plane.pool, caller, inference_keys.KeyTerms(**request.model_dump()))
    plane.tell_gateway()
    return key


@router.get("/keys")
def keys(caller: Member, plane: Plane) -> list[KeyInfo]:
    with plane.pool.reading():
        listed = inference_keys.list_keys(plane.pool, caller)
    usage = plane.traffic.key_usage()
    return [replace(key, usage=usage.get(key.id, key.usage)) for key in listed]


@router.delete("/keys/{key_id}")
def revoke_key(caller: Member, plane: Plane, process: ThisProcess, key_id: str) -> KeyInfo:
    """Every gateway refuses the key from the moment that this answers."""
    with plane.pool.changing():
        key = inference_keys.revoke_key(plane.pool, caller, key_id)
    if not plane.tell_gateway():
        raise Unavailable(
            "the key is revoked, but a gateway has not confirmed it yet. Repeat this until it does"
        )
    if absent := absent_gateways(plane.pool, process.whereabouts()):
        raise Unavailable(
            f"the key is revoked, but gateway {', '.join(absent)} is not connected and may still take it. "
            "Repeat this once it is back, or have an admin revoke its credential if it is retired"
        )
    return replace(key, usage=plane.traffic.key_usage().get(key.id, key.usage))
