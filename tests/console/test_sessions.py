"""Signing in with a token or a link, and how sessions end."""

import pytest

from gpupool.control.access import sessions
from gpupool.control.pool import Pool
from gpupool.domain.role import Role
from gpupool.domain.units import HOUR_MS
from tests.console.rig import HTML, marked, words


def is_signed_in(browser):
    return browser.get("/account").status_code == 200


def test_a_link_keeps_its_filters_through_signing_in(site):
    browser = site.browser()
    form = browser.get(browser.get("/jobs?state=waiting&search=a+b", headers=HTML).headers["location"])
    assert 'name="next" value="/jobs?state=waiting&amp;search=a+b"' in form.text
    answer = browser.post(
        "/sign-in", data={"token": f" {site.secrets['viewer']}\n", "next": "/jobs?state=waiting"}
    )
    assert answer.headers["location"] == "/jobs?state=waiting"
    cookie = answer.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "Secure" in cookie) == (True, True, False)
    assert site.secrets["viewer"] not in cookie
    assert "User viewer Role viewer" in words(browser.get("/account"))


def test_behind_tls_the_cookie_is_for_tls_alone(site):
    browser = site.browser(headers={"Origin": "https://127.0.0.1:1"})
    assert "Secure" in browser.post("/sign-in", data={"token": site.secrets["admin"]}).headers["set-cookie"]


@pytest.mark.parametrize(
    "wanted", ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/x", "/sign-out"]
)
def test_signing_in_leads_nowhere_else(site, wanted):
    answer = site.browser().post("/sign-in", data={"token": site.secrets["admin"], "next": wanted})
    assert answer.headers["location"] == "/"


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        ("", "Paste a token"),
        ("gpupool_token_0", "does not know"),
        ("gpupool_link_0", "has been used"),
        ("node", "a node's"),
    ],
)
def test_a_wrong_token_marks_the_field_and_is_not_repeated(site, token, cause):
    secret = site.secrets.get(token, token)
    answer = site.browser().post("/sign-in", data={"token": secret})
    assert cause in marked(answer)["token"]
    assert "set-cookie" not in answer.headers
    assert not secret or secret not in answer.text


def test_a_link_works_once_and_for_ten_minutes(site):
    first, second = (
        site.call("member", "POST /sign-in-links").json()["path"].partition("#")[2] for _ in range(2)
    )
    site.secrets |= {"first": first, "second": second}
    assert site.call("second", "GET /status").status_code == 401
    browser = site.browser("first")
    assert site.browser().post("/sign-in", data={"token": first}).status_code == 401
    site.now_ms += sessions.LINK_LIFE_MS
    assert site.browser().post("/sign-in", data={"token": second}).status_code == 401
    assert "User member Role member" in words(browser.get("/account"))


def test_a_session_ends_with_its_time_its_token_or_a_revocation(site):
    site.secrets["brief"] = site.token("member", Role.MEMBER, "1h").secret
    brief, lasting, revoked = site.browser("brief"), site.browser("admin"), site.browser("viewer")
    (session,) = (one for one in site.call("viewer", "GET /tokens").json() if one["kind"] == "session")
    site.call("admin", f"DELETE /tokens/{session['id']}").raise_for_status()
    assert list(map(is_signed_in, (brief, lasting, revoked))) == [True, True, False]
    site.now_ms += HOUR_MS
    assert list(map(is_signed_in, (brief, lasting))) == [False, True]
    site.now_ms += 11 * HOUR_MS
    assert not is_signed_in(lasting)
    assert "in another tab" in words(lasting.post("/submit", data={"command": "true"}))


def test_signing_out_ends_the_session_and_not_only_its_cookie(site):
    browser = site.browser("admin")
    copy = site.browser(cookies=dict(browser.cookies))
    assert is_signed_in(copy)
    browser.post("/sign-out")
    assert (dict(browser.cookies), is_signed_in(copy)) == ({}, False)


def test_a_session_outlasts_a_restart_and_only_its_digest_is_stored(site, tmp_path):
    secret = site.browser("member").cookies["gpupool-session-1"]
    assert sessions.caller_in(Pool(site.store, site.pool.clock, str), secret).user == "member"
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.glob("pool.db*"))


def test_sessions_do_not_pile_up(site):
    def kept():
        return [one.user for one in site.store.load().tokens if one.kind == "session"]

    other = site.browser("admin")
    with site.pool.changing():
        for _ in range(sessions.MOST_OF_A_KIND + 5):
            sessions.start_with(site.pool, site.secrets["viewer"])
    assert (kept().count("viewer"), is_signed_in(other)) == (sessions.MOST_OF_A_KIND, True)
    site.now_ms += 12 * HOUR_MS
    site.browser("member")
    assert kept() == ["member"]
