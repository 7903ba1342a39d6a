"""Foreign hosts, other sites, the headers of every answer, and limits."""

import asyncio

import pytest

from gpupool.console.assets import address_of
from gpupool.console.front import own_names
from gpupool.console.plans.shelf import MAX_UPLOAD_BYTES
from tests.console.rig import SITE, words


@pytest.mark.parametrize("path", ["/", "/sign-in", "/api/v1/status", "/metrics"])
def test_only_the_pools_own_names_are_answered(site, path):
    site.set_policy(access={"url": "https://Pool.example/", "hosts": "alias.example"})

    def status(host):
        headers = {"Host": host, "Authorization": f"Bearer {site.secrets['admin']}"}
        return site.browser(headers={}).get(path, headers=headers).status_code

    own = "localhost:8470", "10.0.0.1", "[::1]:1", "head.example", "POOL.example.", "alias.example:443"
    foreign = (
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "x@localhost",
        "",
        "[",
        "a/b",
    )
    assert {host: status(host) for host in own + foreign} == dict.fromkeys(own, 200) | dict.fromkeys(
        foreign, 403
    )


def test_a_foreign_host_is_told_the_fix_and_may_still_probe(site):
    browser = site.browser(base_url="http://evil.example")
    assert "`access.hosts`" in browser.get("/").json()["error"]["message"]
    assert browser.get("/healthz").status_code == 200


def test_the_machines_names_come_from_its_hosts_file(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "head")
    (tmp_path / "hosts").write_text("10.0.0.1 head.corp.example head # not.this\n10.0.0.2 other\n")
    assert own_names(tmp_path / "hosts") == {"head", "head.corp.example"}


@pytest.mark.parametrize(
    ("headers", "is_taken"),
    [
        ({"Origin": SITE}, True),
        ({"Origin": "https://pool.example"}, True),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://a-proxy.example"}, True),
        ({"Origin": "http://evil.example"}, False),
        ({"Origin": "http://127.0.0.1:8888"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document", "Origin": SITE}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({}, False),
    ],
)
def test_a_change_must_come_from_the_consoles_own_pages(site, headers, is_taken):
    site.set_policy(access={"url": "https://pool.example"})
    browser = site.browser(headers=headers, cookies=site.browser("admin").cookies)
    assert browser.post("/nodes/virtual-1/drain").status_code == (303 if is_taken else 403)
    assert ("virtual-1" in site.pool.repairs) == is_taken
    assert browser.post("/sign-in", data={"token": site.secrets["admin"]}).status_code == (
        303 if is_taken else 403
    )


@pytest.mark.parametrize(
    ("use", "status"), [("document", 200), ("iframe", 403), ("script", 403), ("empty", 403)]
)
def test_another_site_may_link_to_a_page_and_no_more(site, use, status):
    browser = site.browser(headers={}, cookies=site.browser("admin").cookies)
    assert (
        browser.get("/jobs", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}).status_code
        == status
    )


def test_a_session_does_not_open_the_api(site):
    browser = site.browser("admin")
    assert browser.get("/api/v1/status").status_code == 401
    as_token = {"Authorization": f"Bearer {browser.cookies['gpupool-session-1']}"}
    assert "only a browser" in browser.get("/api/v1/status", headers=as_token).text


@pytest.mark.parametrize("path", ["/", "/sign-in", "/nothing", "/jobs?page=0", "/work/train/log", "main.js"])
def test_every_answer_has_the_content_security_policy(site, path):
    headers = site.browser("admin").get(path if path[0] == "/" else address_of(path)).headers
    policy = headers["content-security-policy"]
    assert all(
        part in policy for part in ("default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
    )
    assert "unsafe" not in policy
    assert headers["x-content-type-options"] == "nosniff"
    assert (headers["cache-control"] == "no-store") == (path[0] == "/")


@pytest.mark.parametrize(
    ("path", "header", "status"),
    [
        ("/plans", ("content-length", MAX_UPLOAD_BYTES + 1), 413),
        ("/submit", ("content-length", 2**20 + 1), 413),
        ("/sign-in", ("content-length", 2**14 + 1), 413),
        ("/plans", ("transfer-encoding", "chunked"), 422),
    ],
)
def test_a_body_past_its_limit_is_refused_before_it_is_read(site, path, header, status):
    headers = [("host", "localhost"), ("authorization", f"Bearer {site.secrets['admin']}"), header]
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
    scope["headers"] = [(name.encode(), str(value).encode()) for name, value in headers]
    sent = []

    async def receive():
        raise AssertionError("the body was asked for")

    async def send(message):
        sent.append(message)

    asyncio.run(site.front(scope, receive, send))
    assert sent[0]["status"] == status
    assert not site.plans.exists()


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/jobs/nothing", 404, "No job or endpoint is called"),
        ("/jobs/%00", 404, "No job or endpoint is called"),
        ("/nodes/virtual-9", 404, "Did you mean"),
        ("/jobs?page=x", 422, "bad page"),
        ("/jobs?state=%3Cb%3E", 422, "bad state"),
        (f"/events?search={'x' * 201}", 422, "bad search"),
        (f"/events?before={2**63}", 422, "bad before"),
        ("/usage/download.pdf", 422, "bad suffix"),
        ("/usage/download.csv?month=soon", 422, "not a month"),
        ("/static/x/..%2fapp.py", 404, "no page at this address"),
        ("/static/x/app.py", 404, "no such file"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(site, path, status, cause):
    answer = site.browser("admin").get(path)
    assert (answer.status_code, cause in words(answer)) == (status, True), words(answer)
