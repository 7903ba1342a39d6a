"""Creates, checks and revokes tokens."""

from dataclasses import replace

from gpupool.control.access.rights import role_by_groups
from gpupool.control.pool import Pool
from gpupool.domain.credentials import (
    GATEWAY_PREFIX,
    KEY_PREFIX,
    NODE_PREFIX,
    SECRET_BYTES,
    TOKEN_PREFIX,
    Token,
    digest_of,
)
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, NotFound, Unauthenticated, did_you_mean
from gpupool.domain.instants import parse_instant_ms, to_datetime
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.access import EVERYONE
from gpupool.domain.units import parse_duration_ms
from gpupool.domain.views.pool import TokenInfo
from gpupool.domain.wire.agent_credential import AgentContact, AgentCredential
from gpupool.domain.wire.gateway_credential import GatewayCredential

_PREFIXES = {Role.NODE: NODE_PREFIX, Role.GATEWAY: GATEWAY_PREFIX}
_GATEWAYS_ONLY = "that is a gateway's credential, which only `gpupool gateway` takes"


def authenticate(pool: Pool, secret: str) -> Caller:
    """Needs no lock, so a stranger's requests never hold up the pool."""
    token = valid_token(pool, secret)
    if token.role is Role.NODE:
        raise Unauthenticated("that is a node's credential, which only the agents' port takes")
    if token.role is Role.GATEWAY:
        raise Unauthenticated(_GATEWAYS_ONLY)
    if token.kind != "token":
        raise Unauthenticated(f"that is a {token.kind} of the console, which only a browser can use")
    return caller_of(pool, token)


def caller_of(pool: Pool, token: Token) -> Caller:
    if token.issuer is None:
        return Caller(token.user, token.role)
    spec, groups = pool.spec, frozenset((*token.groups, EVERYONE))
    if spec.access.oidc is None or spec.access.oidc.issuer != token.issuer:
        raise Unauthenticated("the pool no longer trusts the provider that you signed in with")
    if (role := role_by_groups(spec, token.user, groups)) is None:
        raise Unauthenticated("the pool's policy no longer gives any of your groups a role")
    return Caller(token.user, role, groups)


def authenticate_node(pool: Pool, secret: str) -> str:
    """The name of the one node that this secret speaks for. Needs no lock either."""
    token = valid_token(pool, secret)
    if token.role is not Role.NODE:
        raise Unauthenticated("that is a user's token, and this port takes only a node's credential")
    return token.user


def authenticate_gateway(pool: Pool, secret: str) -> str:
    token = valid_token(pool, secret)
    if token.role is not Role.GATEWAY:
        raise Unauthenticated("this port takes only a gateway's credential")
    return token.user


def gateway_names(pool: Pool) -> list[str]:
    """Those with a credential that is still good."""
    tokens = (
        one for one in list(pool.tokens.values()) if one.role is Role.GATEWAY and one.revoked_ms is None
    )
    return sorted({one.user for one in tokens if one.expires_ms is None or one.expires_ms > pool.clock()})


def create_token(pool: Pool, actor: str, user: str, role: Role, expires: str | None) -> TokenInfo:
    secret = _PREFIXES.get(role, TOKEN_PREFIX) + pool.random_hex(SECRET_BYTES)
    expires_ms = None if expires is None else _expiry_ms(pool, expires)
    token = Token(f"t-{pool.random_hex(6)}", digest_of(secret), user, role, pool.now_ms, expires_ms)
    pool.save_token(token)
    pool.announce("token", token.id, f"created for {user} as {role}", actor)
    return replace(token_info(pool, token), secret=secret)


def create_node_token(
    pool: Pool, actor: str, node: str, contact: AgentContact | None, expires: str | None
) -> TokenInfo:
    """Its `secret` is the whole line that the agent needs."""
    if contact is None:
        raise Conflict("this pool takes no agents. Only the nodes of a Slurm pool have them")
    if node not in pool.nodes:
        raise InvalidInput(f"this pool has no node {node!r}.{did_you_mean(node, pool.nodes)}", ("node",))
    token = create_token(pool, actor, node, Role.NODE, expires)
    return replace(token, secret=AgentCredential(contact, node, token.secret or "").line)


def create_gateway_token(
    pool: Pool, actor: str, name: str, contact: AgentContact, expires: str | None
) -> TokenInfo:
    """Its `secret` is the whole line that `gpupool gateway` needs."""
    if name in gateway_names(pool):
        raise Conflict(
            f"gateway {name} has a credential. Revoke that first, or choose another name", ("gateway",)
        )
    token = create_token(pool, actor, name, Role.GATEWAY, expires)
    return replace(token, secret=GatewayCredential(contact, name, token.secret or "").line)


def list_tokens(pool: Pool, caller: Caller) -> list[TokenInfo]:
    tokens = (token for token in pool.tokens.values() if caller.role is Role.ADMIN or _is_own(token, caller))
    return [token_info(pool, token) for token in tokens if token.kind != "link"]


def revoke_token(pool: Pool, caller: Caller, token_id: str) -> TokenInfo:
    token = next((token for token in pool.tokens.values() if token.id == token_id), None)
    if token is None:
        raise NotFound("no token has that id. `gpupool token list` shows them")
    if caller.role is not Role.ADMIN and (not _is_own(token, caller) or token.role is Role.ADMIN):
        raise Forbidden("only an admin may revoke an admin's token, or someone else's")
    if token.revoked_ms is None:
        token = replace(token, revoked_ms=pool.now_ms)
        pool.save_token(token)
        pool.announce("token", token.id, f"revoked for {token.user}", caller.user)
    return token_info(pool, token)


def valid_token(pool: Pool, secret: str) -> Token:
    token = pool.tokens.get(digest_of(secret))
    if token is None:
        hint = ""
        if secret.startswith(KEY_PREFIX):
            hint = " That is an inference key, which only the gateway takes."
        elif NODE_PREFIX in secret[1:]:
            hint = " That is a node's credential, which only `gpupool agent` takes."
        elif GATEWAY_PREFIX in secret[1:]:
            hint = f" {_GATEWAYS_ONLY.capitalize()}."
        raise Unauthenticated(f"this pool does not know the token.{hint}")
    if token.revoked_ms is not None:
        raise Unauthenticated("the token was revoked. Ask an admin for a new one")
    if token.expires_ms is not None and token.expires_ms <= pool.clock():
        raise Unauthenticated("the token has expired. Ask an admin for a new one")
    # A token that is made from another never expires later than that one.
    digest = token.parent_digest
    while digest is not None:
        if (parent := pool.tokens.get(digest)) is None or parent.revoked_ms is not None:
            raise Unauthenticated("the sign-in that this came from has ended. Sign in again")
        digest = parent.parent_digest
    return token


def _is_own(token: Token, caller: Caller) -> bool:
    """A user may have the same name as a node or a gateway."""
    return token.user == caller.user and token.role not in _PREFIXES


def _expiry_ms(pool: Pool, expires: str) -> int:
    try:
        expires_ms = pool.now_ms + parse_duration_ms(expires)
    except ValueError:
        try:
            expires_ms = parse_instant_ms(expires, pool.spec.zone)
        except ValueError:
            raise InvalidInput(
                f"{expires!r} is neither a duration, like 30d, nor a date, like 2027-01-31"
            ) from None
    if expires_ms <= pool.now_ms:
        raise InvalidInput(f"a token that expires at {expires!r} would already have expired")
    return expires_ms


def token_info(pool: Pool, token: Token) -> TokenInfo:
    return TokenInfo(
        id=token.id,
        user=token.user,
        role=token.role,
        created_at=to_datetime(token.created_ms, pool.spec.zone),
        expires_at=pool.local_time(token.expires_ms),
        revoked_at=pool.local_time(token.revoked_ms),
        kind=token.kind,
    )
