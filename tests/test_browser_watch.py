"""The browser tests pass when nothing complains, so each detector is shown to fire."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error

from tests.support.browser import chromium, serious_findings, watched_page

pytestmark = pytest.mark.slow

POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src *"
PAGE = """<!doctype html><html lang="en"><title>Trial</title><link rel="stylesheet" href="/style.css">
<main><h1>Trial</h1>{}</main></html>"""
FILES = {
    "/style.css": ("text/css", ".faint { color: #ccc }"),
    "/noisy.js": ("text/javascript", "console.error('red'); console.warn('amber'); throw Error('thrown')"),
    "/favicon.ico": ("image/x-icon", ""),
    "/": ("text/html", PAGE.format("<input aria-label='Name'>")),
    "/noisy": ("text/html", PAGE.format("<script src='/noisy.js'></script>")),
    "/inline": ("text/html", PAGE.format("<script>document.title = 'Ran'</script>")),
    "/unreadable": ("text/html", PAGE.format("<p class='faint'>Faint</p><button></button>")),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, text = FILES.get(self.path, FILES["/"])
        self.send_response(200 if self.path in FILES else 403)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Security-Policy", POLICY)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(address):
    with ThreadingHTTPServer((address, 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def origin():
    with served("127.0.0.1") as origin:
        yield origin


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, origin):
    with watched_page(browser, [origin]) as tab:
        yield tab


def test_a_sound_page_can_be_audited_and_pictured_without_complaint(tab, origin):
    tab.page.goto(origin)
    assert serious_findings(tab.page) == []
    tab.page.screenshot()


def test_errors_and_warnings_fail_the_block(browser, origin):
    expected = r"(?s)console error: red.*console warning: amber.*uncaught error: thrown"
    with pytest.raises(AssertionError, match=expected), watched_page(browser, [origin]) as tab:
        tab.page.goto(f"{origin}/noisy")


def test_a_request_to_another_origin_is_noted(tab, origin):
    foreign = origin.replace("127.0.0.1", "foreign.test")
    tab.page.goto(origin)
    tab.page.evaluate("(url) => { new Image().src = url }", f"{foreign}/style.css")
    tab.expect_complaint(f"outside request: {foreign}/style.css")


def test_the_policy_is_in_force_and_a_violation_is_noted(tab, origin):
    tab.page.goto(f"{origin}/inline")
    assert tab.page.title() == "Trial"
    tab.expect_complaint("CSP violation: script-src-elem blocked inline")
    tab.complaints.clear()


def test_a_refusal_is_expected_by_its_status_and_only_once(tab, origin):
    for _ in range(2):
        tab.page.goto(f"{origin}/private")
    tab.expect_refusal(403)
    assert len(tab.complaints) == 1
    tab.expect_refusal(403)
    with pytest.raises(AssertionError, match="no complaint"):
        tab.expect_complaint("status of 403", timeout_s=0)


def test_only_a_third_party_may_log_what_it_likes(browser, origin):
    foreign = origin.replace("127.0.0.1", "foreign.test")
    with watched_page(browser, [origin], third_parties=[foreign]) as tab:
        for site in (foreign, origin):
            tab.page.goto(f"{site}/private")
        tab.expect_refusal(403)


def test_axe_names_the_rule_and_the_element(tab, origin):
    tab.page.goto(f"{origin}/unreadable")
    findings = serious_findings(tab.page)
    assert [finding.split(":")[0] for finding in findings] == ["button-name at button", "color-contrast at p"]


@pytest.mark.parametrize("name", ["localhost", "foreign.test"])
def test_local_names_reach_loopback(browser, origin, name):
    named = origin.replace("127.0.0.1", name)
    with watched_page(browser, [named]) as tab:
        assert tab.page.goto(named).ok


def test_no_other_address_is_reached(browser):
    with (
        served("127.0.0.2") as other,
        watched_page(browser, [other]) as tab,
        pytest.raises(Error, match="ERR_NAME_NOT_RESOLVED"),
    ):
        tab.page.goto(other)
