"""Every route of the console, with every kind of caller."""

import pytest

from gpupool.console.doorkeeper import OPEN_PATHS
from gpupool.domain.role import Role
from tests.api.test_access import ADMINS, ANYONE, MEMBERS, declared_rules
from tests.console.rig import HTML, words

OPEN = {
    *("GET /sign-in", "POST /sign-in", "GET /sign-in/provider", "GET /sign-in/callback", "POST /sign-out"),
    "GET /static/{wanted}/{name}",
}
ACCESS = {
    **dict.fromkeys(("GET /", "GET /account", "POST /account/token", "GET /events", "GET /policy"), ANYONE),
    **dict.fromkeys(("GET /jobs", "GET /jobs/{name}", "GET /endpoints", "GET /endpoints/{name}"), ANYONE),
    **dict.fromkeys(("GET /nodes", "GET /nodes/{name}", "GET /commitments", "GET /reliability"), ANYONE),
    **dict.fromkeys(("GET /usage", "GET /usage/download.{suffix}", "GET /plans", "POST /plans"), ANYONE),
    **dict.fromkeys(("GET /plans/{plan_id}", "GET /plans/{plan_id}/report"), ANYONE),
    **{f"POST /plans/{{plan_id}}/{deed}": ANYONE for deed in ("again", "stop", "delete")},
    **dict.fromkeys(
        ("GET /submit", "POST /submit", "GET /work/{name}/log", "POST /work/{name}/{deed}"), MEMBERS
    ),
    **{f"POST /endpoints/{{name}}/{deed}": MEMBERS for deed in ("keys", "keys/{key_id}/revoke", "try")},
    "POST /nodes/{name}/{deed}": ADMINS,
}
# Past the rule, these find nothing to act on.
REFUSED_FOR = {
    "/account/token": "signed in with a token",
    "{plan_id}": "no plan with that id",
    "POST /plans": "multipart",
    "/try": "a path like",
}


def path_of(site, template):
    key = site.call("member", "POST /keys", json={"endpoint": "serve"}).json()["id"]
    name = "virtual-1" if "/nodes/" in template else "serve" if "/endpoints/" in template else "train"
    deed = "drain" if "/nodes/" in template else "stop"
    return template.format(name=name, deed=deed, key_id=key, plan_id="p-1", suffix="csv")


def test_every_route_declares_the_rule_that_the_table_expects(site):
    assert declared_rules(site.pages) == ACCESS | dict.fromkeys(OPEN)
    assert {route.split()[1] for route in OPEN} == {*OPEN_PATHS, "/static/{wanted}/{name}"}


@pytest.mark.parametrize("route", ACCESS)
def test_a_route_serves_only_its_roles(site, route):
    method, template = route.split()
    path, browsers = path_of(site, template), {role: site.browser(role) for role in ANYONE}
    form = {"command": "true", "project": "chat"} if method == "POST" else None
    site.secrets["gone"] = (token := site.token("admin", Role.ADMIN)).secret
    signed_out = site.browser("gone")
    site.call("admin", f"DELETE /tokens/{token.id}").raise_for_status()
    before = site.trace()

    for stranger in (
        site.browser(),
        signed_out,
        site.browser(cookies={"gpupool-session-1": site.secrets["admin"]}),
    ):
        assert stranger.request(method, path, data=form).status_code == 401
        if method == "GET":
            assert stranger.get(path, headers=HTML).headers["location"].startswith("/sign-in")
            assert stranger.get(path, headers={"Accept": "text/event-stream"}).text.startswith(
                "event: outdated"
            )
    for kind in ("node", "gateway"):
        bearer = {"Authorization": f"Bearer {site.secrets[kind]}"}
        assert site.browser().request(method, path, data=form, headers=bearer).status_code == 401
    for role in ANYONE - ACCESS[route]:
        assert browsers[role].request(method, path, data=form).status_code == 403
    assert site.trace() == before

    for role in sorted(ACCESS[route], reverse=True):
        answer = browsers[role].request(method, path, data=form)
        if cause := next((cause for part, cause in REFUSED_FOR.items() if part in route), None):
            assert cause in words(answer).lower()
        else:
            assert answer.status_code in (200, 303), (role, words(answer))


@pytest.mark.parametrize("route", [one for one in ACCESS if ACCESS[one] == MEMBERS and one != "GET /submit"])
def test_a_member_is_refused_in_another_project(site, route):
    method, template = route.split()
    path, outsider = path_of(site, template), site.browser("outsider")
    before = site.trace()
    answer = outsider.request(method, path, data={"command": "true", "project": "chat", "path": "/"})
    assert (answer.status_code, "not a member of project 'chat'" in words(answer)) == (403, True)
    assert site.trace() == before


@pytest.mark.parametrize(("user", "is_own"), [("member", True), ("outsider", False), ("viewer", False)])
def test_only_its_project_sees_a_workloads_command_log_keys_and_secrets(site, user, is_own):
    site.call("member", "PUT /secrets/PRIVATE_NAME", json={"value": "private-value"}).raise_for_status()
    site.call("member", "POST /keys", json={"endpoint": "serve", "name": "private-key"}).raise_for_status()
    site.submit("member", "other", secrets=["PRIVATE_NAME"], env={"PRIVATE_VARIABLE": "private-value"})
    browser, ticks = site.browser(user), iter([False, True] * 2)
    site.console.streams._is_closing = lambda: next(ticks)
    paths = "/", "/jobs", "/jobs/train", "/jobs/other", "/endpoints/serve", "/submit", "/events", "/policy"
    seen = "".join(browser.get(path).text for path in (*paths, "/work/train/log"))
    streamed = browser.get("/jobs/train", headers={"Accept": "text/event-stream"}).text

    private = "--private-flag", "private-key", "PRIVATE_VARIABLE", "private output"
    assert [one in seen for one in private] == [is_own] * len(private)
    assert ("PRIVATE_NAME" in browser.get("/submit").text + browser.get("/jobs/other").text) == is_own
    assert ("event: page" in streamed, "private output" in streamed) == (True, is_own)
    assert "private-value" not in seen


def test_only_admins_see_the_whole_policy(site):
    assert "unix_user: outsider" in words(site.browser("admin").get("/policy"))
    page = words(site.browser("member").get("/policy"))
    assert ("chat-prod" in page, "unix_user" in page, "run_as" in page) == (True, False, False)
