"""Starts and ends browsers' sessions. They are tokens of a kind, so `token list` and `revoke` cover them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from gpupool.control.access.credentials import authenticate, caller_of, token_info, valid_token
from gpupool.control.access.rights import role_by_groups
from gpupool.control.pool import Pool
from gpupool.domain.credentials import (
    LINK_PREFIX,
    SECRET_BYTES,
    SESSION_PREFIX,
    TOKEN_PREFIX,
    Token,
    digest_of,
)
from gpupool.domain.errors import Conflict, Forbidden, Unauthenticated
from gpupool.domain.role import Caller
from gpupool.domain.specs.access import EVERYONE
from gpupool.domain.units import MINUTE_MS
from gpupool.domain.views.pool import TokenInfo

LINK_LIFE_MS = 10 * MINUTE_MS
MOST_OF_A_KIND = 100
"""For each user. One more ends their oldest."""

_PREFIXES = {"token": TOKEN_PREFIX, "session": SESSION_PREFIX, "link": LINK_PREFIX}


def caller_in(pool: Pool, secret: str) -> Caller:
    """Needs no lock."""
    return caller_of(pool, session_of(pool, secret))


def session_of(pool: Pool, secret: str) -> Token:
    try:
        session = valid_token(pool, secret)
    except Unauthenticated:
        session = None
    if session is None or session.kind != "session":
        raise Unauthenticated("your session has ended. Sign in again")
    return session


def check_entry(pool: Pool, secret: str) -> Token:
    """The token or link that is to start a session. Needs no lock, so a stranger never holds up the pool."""
    if not secret.startswith(LINK_PREFIX):
        authenticate(pool, secret)
        return valid_token(pool, secret)
    try:
        return valid_token(pool, secret)
    except Unauthenticated:
        raise Unauthenticated(
            "that link has been used, or has expired. `gpupool console` makes another"
        ) from None


def start_with(pool: Pool, secret: str) -> TokenInfo:
    entry = check_entry(pool, secret)
    if entry.kind == "link":
        pool.delete_token(entry)
        entry = pool.tokens[entry.parent_digest or ""]
    return _announced(pool, _derive(pool, entry, "session", pool.spec.access.session_ms), "with a token")


def start_vouched(pool: Pool, user: str, issuer: str, groups: Collection[str]) -> TokenInfo:
    role = role_by_groups(pool.spec, user, frozenset((*groups, EVERYONE)))
    if role is None:
        named = (
            f"Your groups are: {', '.join(sorted(groups)[:20])}" if groups else "It named no group of yours"
        )
        raise Forbidden(
            f"the provider knows you as {user}, but this pool's policy gives you no role. {named}. "
            "An admin adds one under a team's `groups`, or under `access.oidc`"
        )
    expires_ms = pool.now_ms + pool.spec.access.session_ms
    draft = Token("", "", user, role, pool.now_ms, expires_ms, None, "session", None, issuer, tuple(groups))
    return _announced(pool, _issue(pool, draft), "by single sign-on")


def create_link(pool: Pool, secret: str) -> TokenInfo:
    return _derive(pool, valid_token(pool, secret), "link", LINK_LIFE_MS)


def lend_token(pool: Pool, secret: str) -> TokenInfo:
    """For the command line. It ends with the session, since only a new sign-in tells of changed groups."""
    session = session_of(pool, secret)
    if session.issuer is None or session.parent_digest is not None:
        raise Conflict("you signed in with a token, which works on the command line too")
    token = _derive(pool, session, "token", pool.spec.access.session_ms)
    pool.announce("token", token.id, f"created for {token.user}, until their session ends", token.user)
    return token


def is_known(pool: Pool, secret: str) -> bool:
    return digest_of(secret) in pool.tokens


def end(pool: Pool, secret: str) -> None:
    if (session := pool.tokens.get(digest_of(secret))) and session.kind == "session":
        _delete(pool, session)


def _derive(pool: Pool, parent: Token, kind: Literal["token", "session", "link"], life_ms: int) -> TokenInfo:
    expires_ms = min(pool.now_ms + life_ms, parent.expires_ms or pool.now_ms + life_ms)
    terms = replace(parent, kind=kind, parent_digest=parent.digest, expires_ms=expires_ms)
    return _issue(pool, replace(terms, created_ms=pool.now_ms))


def _issue(pool: Pool, draft: Token) -> TokenInfo:
    passing = [one for one in pool.tokens.values() if one.issuer or one.parent_digest]
    alike = [one for one in passing if (one.user, one.kind) == (draft.user, draft.kind)]
    for old in [
        *(one for one in passing if (one.expires_ms or 0) <= pool.now_ms),
        *alike[: 1 - MOST_OF_A_KIND],
    ]:
        _delete(pool, old)
    secret = _PREFIXES[draft.kind] + pool.random_hex(SECRET_BYTES)
    token = replace(draft, id=f"t-{pool.random_hex(6)}", digest=digest_of(secret))
    pool.save_token(token)
    return replace(token_info(pool, token), secret=secret)


def _delete(pool: Pool, token: Token) -> None:
    if token.digest in pool.tokens:
        pool.delete_token(token)
        for child in [one for one in pool.tokens.values() if one.parent_digest == token.digest]:
            _delete(pool, child)


def _announced(pool: Pool, session: TokenInfo, how: str) -> TokenInfo:
    pool.announce("sign-in", session.id, f"{session.user} signed in {how}, as {session.role}", session.user)
    return session
