"""Authlib's OpenID client, bound to no web framework. It is imported at the first sign-in."""

from collections.abc import Mapping
from typing import Any

from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session


class OidcClient(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Session

    def __init__(self, issuer: str, client_id: str, secret: str | None, timeout_s: float) -> None:
        super().__init__(
            FrameworkIntegration("gpupool"),
            client_id=client_id,
            client_secret=secret,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "default_timeout": timeout_s},
        )

    def adopt(self, metadata: Mapping[str, Any]) -> None:
        """What an earlier one has discovered."""
        self.server_metadata.update(metadata)
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if self.client_secret and "client_secret_basic" not in methods:
            self.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
