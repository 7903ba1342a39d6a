"""The API's rig with the console beside it, behind the real front."""

import re
from html import unescape

from fastapi.testclient import TestClient

from gpupool.console.app import create_console
from gpupool.console.front import Front
from gpupool.console.services import Console
from gpupool.gateway.process import RunningGateway
from tests.api.rig import JOB, POLICY, Api

SITE = "http://127.0.0.1:1"
HTML = {"Accept": "text/html"}


class Site(Api):
    def __init__(self, folder):
        super().__init__(folder)
        self.pool = self.plane.pool
        self.process.own_gateway = lambda: RunningGateway(0, "127.0.0.1", 2)
        self.process.wait_for_lull = lambda: None
        self.is_closing = False
        self.process.is_closing = lambda: self.is_closing
        self.plans = folder / "plans"
        self.open_console()

    def open_console(self):
        self.console = Console(self.plane, self.process, self.plans, patience_s=60)
        self.pages = create_console(self.console)
        self.front = Front(self.app, self.pages, self.pool, ["head.example"])

    def browser(self, user=None, **options):
        """It keeps cookies, and says which site its forms come from."""
        options = {"base_url": SITE, "headers": {"Origin": SITE}, "follow_redirects": False} | options
        browser = TestClient(self.front, **options)
        if user:
            assert browser.post("/sign-in", data={"token": self.secrets[user]}).status_code == 303
        return browser

    def set_policy(self, **keys):
        self.call("admin", "POST /apply", json={"spec": POLICY | keys}).raise_for_status()

    def submit(self, user, name, **keys):
        answer = self.call(user, "POST /jobs", json={"spec": JOB | {"name": name} | keys})
        return answer.raise_for_status().json()["id"]


def words(answer):
    """What a reader sees of a page."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


def table(answer, label):
    """The text of each cell, without the headings."""
    found = re.search(
        rf'aria-label="{label}" tabindex="0"><table>.*?</thead>(.*?)</table>', answer.text, re.DOTALL
    )
    cells = (
        re.findall(r"<t[dh]\b.*?</t[dh]>", row, re.DOTALL)
        for row in (found[1] if found else "").split("</tr>")
    )
    return [[" ".join(unescape(re.sub(r"<[^>]*>", " ", one)).split()) for one in row] for row in cells if row]


def link(answer, text):
    found = re.search(rf'href="([^"]*)"[^>]*>{re.escape(text)}\b', answer.text)
    return found and unescape(found[1])


def marked(answer):
    """The fields at fault, each with its problem."""
    names = re.findall(r'name="([^"]+)" aria-invalid="true"', answer.text)
    problems = (re.search(rf'id="problem-{name}"[^>]*>(.*?)</p>', answer.text)[1] for name in names)
    return dict(zip(names, map(unescape, problems), strict=True))
