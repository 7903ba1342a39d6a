"""What an administrator and a user do at a running Glewlwyd."""

import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

import requests
from joserfc.jwk import RSAKey

SCOPES = ["openid", "email", "profile", "groups"]
_PACKAGED_ADMINISTRATOR = ("admin", "password")


class Provider:
    def __init__(self, origin, groups_in_id_token):
        self.origin = origin
        self.issuer = f"{origin}/api/oidc"
        self._groups_in_id_token = groups_in_id_token
        self._administrator = self._log_in(*_PACKAGED_ADMINISTRATOR)
        for scope in SCOPES[1:]:
            details = {"name": scope, "display_name": scope, "password_required": True, "scheme": {}}
            self._administer("POST", "scope/", details)
        self._administer("POST", "mod/plugin/", self._plugin())

    def add_client(self, client_id, secret, redirect_uri):
        """Without a secret it is a public client."""
        client = {
            "client_id": client_id,
            "name": client_id,
            "confidential": secret is not None,
            "redirect_uri": [redirect_uri],
            "authorization_type": ["code", "refresh_token"],
            "scope": [],
        }
        if secret is not None:
            methods = ["client_secret_basic", "client_secret_post"]
            client |= {"password": secret, "token_endpoint_auth_method": methods}
        self._administer("POST", "client/", client)

    def add_user(self, name, password, email=None, groups=()):
        user = {"username": name, "name": name, "password": password, "scope": SCOPES, "groups": list(groups)}
        self._administer("POST", "user/", user | ({"email": email} if email else {}))

    def set_groups(self, name, groups):
        user = self._administer("GET", f"user/{name}").json()
        self._administer("PUT", f"user/{name}", user | {"groups": list(groups)})

    def rotate_key(self):
        """Signs with a new key from now on, and publishes only that."""
        self._administer("PUT", "mod/plugin/oidc", self._plugin())
        self._administer("PUT", "mod/plugin/oidc/reset")

    def authorize(self, url, name, password):
        """Logs in and consents with the calls that the login page makes. Returns where the user is sent."""
        query = parse_qs(urlsplit(url).query)
        (client_id,), (scope,) = query["client_id"], query["scope"]
        with self._log_in(name, password) as user:
            _checked(user.put(f"{self.origin}/api/auth/grant/{client_id}", json={"scope": scope}))
            answer = user.get(f"{self._with_claims(url)}&g_continue", allow_redirects=False)
            return _checked(answer).headers["Location"]

    def sign_in(self, page, name, password):
        """Logs in and consents on its own pages, and returns once the page that comes next has loaded."""
        proceed = page.get_by_role("button", name="Continue")
        page.locator("#username").or_(proceed).wait_for()
        # Somebody may be logged in from an earlier visit.
        if proceed.is_visible() or not self._groups_in_id_token:
            page.context.clear_cookies(name=re.compile("^GLEWLWYD_"))
            (url,) = parse_qs(urlsplit(page.url).query)["callback_url"]
            page.goto(self._with_claims(url))
        page.fill("#username", name)
        page.fill("#password", password)
        with page.expect_response("**/api/auth/grant/**") as consent:
            page.click("#loginbut")
        # Its page can show "Continue" before it shows the form for consent, so its own data decides.
        scopes = consent.value.json()["scope"]
        if wanted := [one["name"] for one in scopes if not one["granted"] and one["name"] != "openid"]:
            for scope in wanted:
                page.check(f"#grant-{scope}")
            grant = page.get_by_role("button", name="Grant access")
            grant.click()
            grant.wait_for(state="hidden")
        proceed.click()
        page.wait_for_url(lambda url: not url.startswith(f"{self.origin}/"))

    def _with_claims(self, url):
        """Glewlwyd puts a scope's claims in both places. Only a request can ask for userinfo alone."""
        if self._groups_in_id_token:
            return url
        return f"{url}&{urlencode({'claims': json.dumps({'userinfo': {'groups': None}})})}"

    def _log_in(self, name, password):
        session = requests.Session()
        session.trust_env = False
        _checked(session.post(f"{self.origin}/api/auth/", json={"username": name, "password": password}))
        return session

    def _administer(self, method, path, body=None):
        return _checked(self._administrator.request(method, f"{self.origin}/api/{path}", json=body))

    def _plugin(self):
        """Its settings, with a new key each time."""
        key = RSAKey.generate_key(2048, {"alg": "RS256", "use": "sig"}, auto_kid=True)
        groups = {"name": "groups", "user-property": "groups", "type": "string", "on-demand": True}
        parameters = {
            "iss": self.issuer,
            "jwks-private": json.dumps({"keys": [key.as_dict(private=True)]}),
            "jwks-show": True,
            "access-token-duration": 3600,
            "refresh-token-duration": 86400,
            "code-duration": 600,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "subject-type": "public",
            "allowed-scope": SCOPES,
            "pkce-allowed": True,
            "pkce-required": True,
            "name-claim": "on-demand",
            "name-claim-scope": ["profile"],
            "email-claim": "on-demand",
            "email-claim-scope": ["email"],
            "claims": [groups | {"scope": ["groups"] if self._groups_in_id_token else []}],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "OpenID Connect", "parameters": parameters}


def _checked(response):
    assert response.ok, f"{response.request.method} {response.url}: {response.status_code} {response.text}"
    return response
