"""Single sign-on: OpenID Connect's authorization code flow, with PKCE, on Authlib."""

import hmac
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from gpupool.control.access.secrets import own_secrets
from gpupool.control.pool import Pool
from gpupool.domain.errors import Forbidden, NotFound, Unauthenticated, Unavailable
from gpupool.domain.names import check_user_name
from gpupool.domain.specs.access import EVERYONE, Oidc, is_private_or_tls

MOST_GROUPS = 1000
_TIMEOUT_S = 10
_DISCOVERY_LIFE_S = 600
_CALLS_AT_ONCE = 8
"""Anyone can cause one, so they must not take all the threads that pages and the API have."""
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class Attempt(NamedTuple):
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    verifier: str


class Identity(NamedTuple):
    user: str
    issuer: str
    groups: list[str]


class SignOn:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._turns = threading.BoundedSemaphore(_CALLS_AT_ONCE)
        self._discovered: tuple[str, float, dict[str, Any]] = "", 0, {}

    def begin(self, callback: str) -> tuple[str, Attempt]:
        """Also the provider's address to send the browser to."""
        with self._provider() as (spec, provider):
            offered = provider.server_metadata.get("scopes_supported") or ()
            scopes = spec.scopes or ("email", "profile", *["groups"] * ("groups" in offered))
            made = provider.create_authorization_url(
                callback, scope=" ".join(dict.fromkeys(("openid", *scopes)))
            )
        return made["url"], Attempt(made["state"], made["nonce"], made["code_verifier"])

    def finish(self, callback: str, attempt: Attempt | None, answer: Mapping[str, str]) -> Identity:
        state = answer.get("state", "").encode(errors="replace")
        if not (
            attempt and all(attempt) and hmac.compare_digest(attempt.state.encode(errors="replace"), state)
        ):
            raise Unauthenticated("this sign-in did not begin in this browser, or took too long. Try again")
        if "code" not in answer:
            cause = answer.get("error_description") or answer.get("error", "no reason given")
            raise Unauthenticated(f"the provider did not sign you in: {cause[:200]}")
        with self._provider() as (spec, provider):
            token = provider.fetch_access_token(callback, code=answer["code"], code_verifier=attempt.verifier)
            audience = {"aud": {"essential": True, "value": spec.client_id}}
            if (claims := provider.parse_id_token(token, attempt.nonce, audience)) is None:
                raise Unauthenticated("the provider gave no ID token. Allow this client the scope `openid`")
            lacks_some = any(_claim(claims, name) is None for name in (spec.user_claim, spec.groups_claim))
            if lacks_some and is_private_or_tls(provider.server_metadata.get("userinfo_endpoint") or ""):
                claims = {**provider.userinfo(token={**token, "userinfo": claims}), **claims}
        return identity_in(claims, spec)

    @contextmanager
    def _provider(self) -> Iterator[tuple[Oidc, Any]]:
        if (spec := self._pool.spec.access.oidc) is None:
            raise NotFound("this pool has no single sign-on. An admin sets it up under `access.oidc`")
        if not self._turns.acquire(blocking=False):
            raise Unavailable("too many sign-ins are waiting for the provider. Try again in a moment")
        try:
            with _explained(spec):
                yield spec, self._client(spec)
        finally:
            self._turns.release()

    def _client(self, spec: Oidc) -> Any:
        """A new one each time, which fetches the provider's keys anew."""
        from gpupool.console.oidc_client import OidcClient

        secret = spec.secret and own_secrets(self._pool)(spec.secret)
        client = OidcClient(spec.issuer, spec.client_id, secret, _TIMEOUT_S)
        issuer, until_s, metadata = self._discovered
        if issuer != spec.issuer or until_s < time.monotonic():
            metadata = dict(client.load_server_metadata())
            if unsafe := [name for name in _ENDPOINTS if not is_private_or_tls(str(metadata.get(name)))]:
                raise Unavailable(f"the provider's {unsafe[0]} is missing, or is not over https")
            self._discovered = spec.issuer, time.monotonic() + _DISCOVERY_LIFE_S, metadata
        client.adopt(metadata)
        return client


def identity_in(claims: Mapping[str, Any], spec: Oidc) -> Identity:
    user, groups = _claim(claims, spec.user_claim), _claim(claims, spec.groups_claim)
    if not isinstance(user, str):
        raise Forbidden(
            f"the provider did not name you in the claim `{spec.user_claim}`. It gave: "
            f"{', '.join(sorted(claims))}. An admin picks one as `access.oidc.user_claim`"
        )
    if spec.user_claim == "email":
        if str(claims.get("email_verified")).lower() == "false":
            raise Forbidden(f"the provider has not verified that {user} is your address")
        user = user.lower()
    try:
        check_user_name(user)
    except ValueError as error:
        raise Forbidden(f"the provider's `{spec.user_claim}` does not suit the pool: {error}") from None
    listed = groups if isinstance(groups, list) else [groups]
    names = sorted({one for one in listed if isinstance(one, str) and len(one) <= 256} - {EVERYONE})
    if len(names) > MOST_GROUPS:
        raise Forbidden(f"the provider names more than {MOST_GROUPS:,} groups of yours. Have it send fewer")
    return Identity(user, spec.issuer, names)


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """A name may hold dots, or lead through nested claims."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None


@contextmanager
def _explained(spec: Oidc) -> Iterator[None]:
    import requests
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    where = f"the provider at {spec.issuer}"
    try:
        yield
    except requests.exceptions.SSLError:
        raise Unavailable(f"{where} has a certificate that is not trusted, or is for another host") from None
    except (requests.ConnectionError, requests.Timeout):
        raise Unavailable(f"{where} does not answer. A token still signs you in") from None
    except (AuthlibBaseError, JoseError) as error:
        cause = ": ".join(filter(None, (error.error, error.description)))
        raise Unauthenticated(f"the sign-in with {where} failed: {cause[:300]}") from None
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "an error")
        raise Unavailable(f"{where} answered with {status}. Check `access.oidc` and its secret") from None
    except (requests.RequestException, ValueError, KeyError, TypeError, AttributeError):
        raise Unavailable(
            f"{where} does not answer as an OpenID provider does. Check `access.oidc`"
        ) from None
