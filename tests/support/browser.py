"""Debian's Chromium, which reaches only loopback. `python -m tests.support.browser` installs it.

with chromium() as browser, watched_page(browser, [origin]) as tab:
    tab.page.goto(origin)
    assert serious_findings(tab.page) == []
"""

import contextlib
import shutil
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import sync_playwright

from tests.support import apt
from tests.support.fetching import locked
from tests.support.needs import missing

_FONTS = {"fonts-dejavu-core": "truetype/dejavu", "fonts-inter": "opentype/inter"}
_FLAGS = (
    # `MAP *` takes in numeric addresses too.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    # A proxy would resolve names itself.
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
)
# Chromium logs these too, but in words that change between its versions.
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) =>
    console.error(`CSP violation: ${event.effectiveDirective} blocked ${event.blockedURI}`), true);
"""
_AXE_OPTIONS = {
    "runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"],
    "resultTypes": ["violations"],
    # It would fetch style sheets again, which the page's `connect-src` may forbid.
    "preload": False,
}


def install():
    with locked("chromium"):
        absent = [package for package, at in _FONTS.items() if not Path("/usr/share/fonts", at).exists()]
        if not shutil.which("chromium"):
            absent.append("chromium")
        if absent:
            apt.install(absent)


@contextlib.contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread, so `asyncio.run` fails within the block."""
    program = shutil.which("chromium") or missing("needs Chromium, which `make browser` installs")
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program, args=_FLAGS)) as browser,
    ):
        yield browser


@contextlib.contextmanager
def watched_page(browser, allowed_origins, *, third_parties=(), **context_options):
    """A tab with no cookies. Leaving the block checks that it has no complaints.

    `third_parties` are origins that are allowed too, and whose console messages are their own business.
    """
    with contextlib.closing(browser.new_context(**context_options)) as context:
        tab = Tab(context, allowed_origins, third_parties)
        yield tab
        assert not tab.complaints, "the browser complained:\n" + "\n".join(tab.complaints)


class Tab:
    """Other pages of its context, such as pop-ups, are watched as well."""

    def __init__(self, context, allowed_origins, third_parties):
        self._third_parties = {_origin(url) for url in third_parties}
        self._allowed_origins = {_origin(url) for url in allowed_origins} | self._third_parties
        self._complaints = []
        context.add_init_script(_REPORT_VIOLATIONS)
        context.on("console", self._note_message)
        context.on("weberror", lambda event: self._complaints.append(f"uncaught error: {event.error}"))
        context.on("request", lambda request: self._note_request(request.url))
        context.on("page", self._watch_sockets)
        self.page = context.new_page()

    @property
    def complaints(self):
        """The list itself, so a test can take out what it expects."""
        self._receive_events()
        return self._complaints

    def expect_refusal(self, status):
        """Takes out the one line that Chromium logs for a response with this status."""
        self.expect_complaint(f"Failed to load resource: the server responded with a status of {status} ")

    def expect_complaint(self, text, timeout_s=10):
        """Waits for a complaint with this text, and takes it out. A second one stays."""
        deadline = time.monotonic() + timeout_s
        while not (found := [complaint for complaint in self.complaints if text in complaint]):
            assert time.monotonic() < deadline, f"no complaint has {text!r}: {self._complaints}"
        self._complaints.remove(found[0])

    def _receive_events(self):
        """Playwright delivers them only during a call."""
        for page in self.page.context.pages[:1]:
            page.wait_for_timeout(50)

    def _watch_sockets(self, page):
        page.on("websocket", lambda socket: self._note_request(socket.url.replace("ws", "http", 1)))

    def _note_message(self, message):
        source = message.location["url"]
        if message.type in ("error", "warning", "assert") and _origin(source) not in self._third_parties:
            self._complaints.append(f"console {message.type}: {message.text} [{source}]")

    def _note_request(self, url):
        if not url.startswith(("data:", "blob:")) and _origin(url) not in self._allowed_origins:
            self._complaints.append(f"outside request: {url}")


def serious_findings(page):
    """What axe-core finds serious or critical. It needs a context with JavaScript on, for its timers."""
    # The debugger's scripts are not subject to the CSP, which stays in force for the page's own.
    page.evaluate(f"() => {{ {AXE_SCRIPT}\n}}")
    violations = page.evaluate("async (options) => (await axe.run(options)).violations", _AXE_OPTIONS)
    return [
        f"{rule['id']} at {' '.join(map(str, node['target']))}: {' '.join(node['failureSummary'].split())}"
        for rule in violations
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


def _origin(url):
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


if __name__ == "__main__":
    try:
        install()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
