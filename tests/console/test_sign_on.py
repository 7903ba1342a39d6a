"""Single sign-on against a real provider on loopback."""

from urllib.parse import parse_qs, urlsplit

import pytest

from gpupool.console.oidc import identity_in
from gpupool.domain.errors import Forbidden
from gpupool.domain.specs.access import Oidc
from tests.api.rig import POLICY, refusal
from tests.console.rig import SITE, words
from tests.support.identity_provider import identity_provider

CALLBACK, PASSWORD = f"{SITE}/sign-in/callback", "a-long-password"
GROUPS = {
    "operator": ["ops", "ml"],
    "researcher": ["ml"],
    "analyst": ["finance"],
    "guest": [],
    "mover": ["ml"],
}


def fill(provider):
    provider.add_client("gpupool", "the-secret", CALLBACK)
    provider.add_client("public", None, CALLBACK)
    for name, groups in GROUPS.items():
        provider.add_user(name, PASSWORD, email=f"{name.title()}@example.com", groups=groups)
    return provider


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with identity_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield fill(provider)


def trust(site, provider, secret="the-secret", team_groups=("ml",), **keys):
    site.call("admin", "PUT /secrets/OIDC", json={"value": secret, "control_plane": True}).raise_for_status()
    oidc = {
        "issuer": provider.issuer,
        "client_id": "gpupool",
        "secret": "OIDC",
        "admins": "ops",
        "viewers": "finance",
    }
    teams = POLICY["teams"] | {"research": POLICY["teams"]["research"] | {"groups": team_groups}}
    users = POLICY["users"] | {"researcher@example.com": {"unix_user": "researcher"}}
    site.set_policy(access={"oidc": oidc | keys}, teams=teams, users=users)


def way_back(browser, provider, name):
    return provider.authorize(
        browser.get("/sign-in/provider?next=/account").headers["location"], name, PASSWORD
    )


def sign_on(site, provider, name):
    browser = site.browser()
    return browser, browser.get(way_back(browser, provider, name), follow_redirects=True)


@pytest.mark.slow
class TestWithTheProvider:
    @pytest.mark.parametrize(
        ("name", "standing"),
        [
            ("operator", "Role admin Teams research Projects all Groups ml, ops"),
            ("researcher", "Role member Teams research Projects llm Groups ml"),
            ("analyst", "Role viewer Teams none"),
        ],
    )
    def test_groups_give_the_role_and_the_teams(self, site, provider, name, standing):
        trust(site, provider)
        assert f"User {name}@example.com {standing}" in words(sign_on(site, provider, name)[1])

    def test_a_member_by_group_acts_only_in_that_teams_projects(self, site, provider):
        trust(site, provider)
        browser, _ = sign_on(site, provider, "researcher")
        assert browser.post("/submit", data={"name": "theirs", "command": "true"}).status_code == 303
        job = site.call("admin", "GET /workloads/theirs").json()
        assert (job["user"], job["project"]) == ("researcher@example.com", "llm")
        assert [browser.get(f"/work/{name}/log").status_code for name in ("theirs", "train")] == [200, 403]

    def test_someone_in_no_group_is_refused_unless_everyone_may_look(self, site, provider):
        trust(site, provider)
        browser, answer = sign_on(site, provider, "guest")
        assert (answer.status_code, "gives you no role" in words(answer), dict(browser.cookies)) == (
            403,
            True,
            {},
        )
        trust(site, provider, viewers="*")
        assert "Role viewer" in words(sign_on(site, provider, "guest")[1])

    def test_the_policy_counts_at_once_and_the_providers_groups_at_the_next_sign_in(self, site, provider):
        trust(site, provider)
        browser, _ = sign_on(site, provider, "mover")
        provider.set_groups("mover", ["finance"])
        assert "Role viewer" in words(sign_on(site, provider, "mover")[1])
        trust(site, provider, team_groups=(), viewers="ml")
        assert "Role viewer Teams none" in words(browser.get("/account"))
        trust(site, provider, team_groups=())
        assert browser.get("/account").status_code == 401
        trust(site, provider, issuer="https://another.example")
        assert browser.get("/account").status_code == 401

    def test_a_borrowed_token_has_the_same_rights_and_ends_with_the_session(self, site, provider):
        trust(site, provider)
        browser, _ = sign_on(site, provider, "researcher")
        (site.secrets["borrowed"],) = (
            one for one in words(browser.post("/account/token")).split() if "_token_" in one
        )
        assert (
            site.call("borrowed", "POST /jobs", json={"spec": {"kind": "job", "command": "x"}}).json()[
                "project"
            ]
            == "llm"
        )
        assert refusal(site.call("borrowed", "GET /workloads/train/logs")).status == 403
        second = site.browser("borrowed")
        assert second.post("/account/token").status_code == 409
        browser.post("/sign-out")
        assert (site.call("borrowed", "GET /status").status_code, second.get("/").status_code) == (401, 401)

    def test_a_public_client_and_a_new_signing_key_work(self, site, provider):
        trust(site, provider, client_id="public")
        site.set_policy(access={"oidc": {"issuer": provider.issuer, "client_id": "public", "admins": "ops"}})
        for _ in range(2):
            assert "Role admin" in words(sign_on(site, provider, "operator")[1])
            provider.rotate_key()

    def test_groups_that_only_userinfo_has_are_found(self, site, tmp_path):
        (tmp_path / "provider").mkdir()
        with identity_provider(tmp_path / "provider", groups_in_id_token=False) as provider:
            trust(site, fill(provider))
            assert "Role member Teams research" in words(sign_on(site, provider, "researcher")[1])

    def test_an_answer_counts_only_once_and_in_the_browser_that_asked(self, site, provider):
        trust(site, provider)
        asker, other = site.browser(), site.browser()
        address = way_back(asker, provider, "operator")
        assert "did not begin in this browser" in words(other.get(address))
        # With its own state, the other still lacks the verifier that goes with this code.
        state = parse_qs(urlsplit(other.get("/sign-in/provider").headers["location"]).query)["state"][0]
        code = parse_qs(urlsplit(address).query)["code"][0]
        assert other.get("/sign-in/callback", params={"state": state, "code": code}).status_code == 401

        address = way_back(asker, provider, "operator")
        replayer = site.browser(cookies=dict(asker.cookies))
        assert (asker.get(address).status_code, replayer.get(address).status_code) == (303, 401)
        assert [one.get("/account").status_code for one in (asker, other, replayer)] == [200, 401, 401]

    def test_an_id_token_for_another_attempt_is_refused(self, site, provider):
        trust(site, provider)
        browser = site.browser()
        address = browser.get("/sign-in/provider").headers["location"].replace("nonce=", "nonce=x")
        answer = browser.get(provider.authorize(address, "operator", PASSWORD))
        assert (answer.status_code, "nonce" in words(answer)) == (401, True)

    def test_a_wrong_secret_or_issuer_is_named(self, site, provider):
        trust(site, provider, secret="another")
        assert "unauthorized_client" in words(sign_on(site, provider, "operator")[1])
        for issuer, cause in [
            (f"{provider.origin}/api/nothing", "answered with 404"),
            (provider.issuer.replace("127.0.0.1", "localhost"), "does not match"),
            (SITE, "does not answer. A token still signs you in"),
        ]:
            trust(site, provider, issuer=issuer)
            assert cause in words(site.browser().get("/sign-in/provider"))


SPEC = Oidc(issuer="https://id.example", client_id="x")


@pytest.mark.parametrize(
    ("claims", "keys", "identity"),
    [
        ({"email": "A@x.org", "groups": "one"}, {}, ("a@x.org", ["one"])),
        ({"email": "a@x.org", "groups": ["*", 7, "b", "b"]}, {}, ("a@x.org", ["b"])),
        (
            {"email": "a@x.org", "realm": {"roles": ["r"]}},
            {"groups_claim": "realm.roles"},
            ("a@x.org", ["r"]),
        ),
        (
            {"upn": "A", "https://x.org/g": ["g"]},
            {"user_claim": "upn", "groups_claim": "https://x.org/g"},
            ("A", ["g"]),
        ),
    ],
)
def test_claims_are_read_as_providers_write_them(claims, keys, identity):
    found = identity_in(claims, SPEC.model_copy(update=keys))
    assert (found.user, found.groups) == identity


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"sub": "1"}, "It gave: sub"),
        ({"email": ""}, "does not suit"),
        ({"email": "<b>@x.org"}, "does not suit"),
        ({"email": "a@x.org", "email_verified": False}, "has not verified"),
        ({"email": "a@x.org", "email_verified": "false"}, "has not verified"),
        ({"email": "a@x.org", "groups": list(map(str, range(1001)))}, "more than 1,000"),
    ],
)
def test_claims_that_name_nobody_for_sure_are_refused(claims, cause):
    with pytest.raises(Forbidden, match=cause):
        identity_in(claims, SPEC)


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        ({"oidc": {"issuer": "http://id.example", "client_id": "x"}}, "over https"),
        ({"oidc": {"issuer": "https://id.example", "client_id": "x", "admins": "*"}}, "run any code"),
        ({"url": "https://x.example/pool"}, "at the root"),
        ({"url": "pool.example"}, "is not an address"),
        ({"hosts": ["x.example:80"]}, "with no port"),
        ({"session": "1s"}, "from 1m to 30d"),
    ],
)
def test_a_policy_that_would_be_unsafe_or_not_work_is_refused(site, access, cause):
    assert (
        cause
        in refusal(site.call("admin", "POST /apply", json={"spec": POLICY | {"access": access}})).message
    )
