"""Debian's Chromium on a real pool. Each tab checks that it logged no error and asked no other site."""

import re

import pytest
from playwright.sync_api import expect

from gpupool.agent.health.virtual_machine import write_to_log
from gpupool.console.plans.shelf import MAX_UPLOAD_BYTES
from gpupool.demo import cast
from tests.console.test_plans import JOBS
from tests.support.browser import chromium, serious_findings, watched_page
from tests.support.identity_provider import identity_provider
from tests.support.live_pool import LivePool
from tests.support.stubbed_pool import StubbedPool

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
SECTIONS = (
    "/",
    "/jobs",
    "/endpoints",
    "/nodes",
    "/usage",
    "/commitments",
    "/plans",
    "/reliability",
    "/events",
    "/policy",
)
WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 360, "height": 740}

expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Empty for the first test. Each of the others adds to it, and the last looks at all that."""
    with LivePool(tmp_path_factory.mktemp("pool")) as pool:
        pool.up(gpus="3x4")
        pool.url = pool.client.status().url
        yield pool


@pytest.fixture
def tab(browser, pool):
    with watched_page(browser, [pool.url], viewport=WIDE, base_url=pool.url) as tab:
        sign_in(tab, pool)
        yield tab


@pytest.fixture
def page(tab, pool):
    pool.client.apply(cast.pool(gpus=12))
    return tab.page


def sign_in(tab, pool):
    tab.page.on(
        "dialog",
        lambda dialog: dialog.accept() if dialog.type == "confirm" else tab.complaints.append("alert"),
    )
    tab.page.goto(pool.gpupool("console").stdout.strip())
    expect(tab.page.get_by_role("heading", name="Overview")).to_be_visible()


def visit(page, path):
    page.goto(path)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def flaws(page):
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    return [f"{page.url}: {one}" for one in serious_findings(page) + ["scrolls sideways"] * (overflow > 0)]


def test_an_empty_pool_says_what_to_do_next(tab):
    page, found = tab.page, []
    advice = {
        "/": "Submit a job, or run gpupool run",
        "/jobs": "Submit one here",
        "/endpoints": "gpupool apply -f chat.yaml",
        "/commitments": "gpupool apply -f pool.yaml",
        "/plans": "Start one above",
        "/policy": "Add teams: to give each a quota",
    }
    for path, words in advice.items():
        visit(page, path)
        expect(page.get_by_role("main")).to_contain_text(words)
        found += flaws(page)
    assert found == []


def test_a_job_from_a_refused_form_to_its_live_log_and_its_stop(tab, page, pool):
    page.get_by_role("link", name="Submit a job").first.click()
    command = f"echo '{MARKUP}'; printf '\\033[31mred\\033[0m\\n1%%\\r100%%\\n'\n"
    command += "while [ ! -e go ]; do sleep 0.1; done; echo on; sleep 600"
    for label, text in {
        "Command": command,
        "Name": "typed",
        "GPUs on each node": "9",
        "Folder": str(pool.folder),
    }.items():
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Submit")
    tab.expect_refusal(422)
    gpus = page.get_by_label("GPUs on each node")
    expect(gpus).to_be_focused()
    expect(gpus).to_have_accessible_description(re.compile("can never fit"))
    expect(page.get_by_label("Command")).to_have_value(command)
    assert flaws(page) == []

    gpus.fill("2")
    gpus.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("typed running")
    log = page.get_by_role("log")
    expect(log).to_contain_text(f"{MARKUP}\nred\n100%", use_inner_text=True)
    pool.write("go", "")
    expect(log).to_contain_text("100%\non")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert f"{MARKUP}\n" in download.value.path().read_text()

    press(page, "Stop")
    expect(page.get_by_role("heading", level=1)).to_have_text("typed stopped")
    expect(page.get_by_role("region", name="Events")).to_contain_text("stopped by")


def test_pages_follow_the_pool_and_leave_typing_and_focus_alone(page, pool):
    visit(page, "/jobs?project=llm")
    expect(page.get_by_role("status")).to_have_text("Live")
    page.get_by_label("Name or id").fill("half typ")
    pool.submit("first", "sleep 600", project="llm", gpus=3)
    row = page.get_by_role("link", name="first")
    expect(page.get_by_role("row", name="first")).to_contain_text("running")
    expect(page.get_by_label("Name or id")).to_have_value("half typ")
    row.focus()
    pool.submit("second", "sleep 600", project="llm", gpus=3, nodes=3)
    pool.submit("elsewhere", "sleep 600", project="vision")
    expect(page.get_by_role("row", name="second")).to_contain_text("needs")
    expect(row).to_be_focused()
    expect(page.get_by_role("link", name="elsewhere")).to_have_count(0)
    page.get_by_role("link", name="Waiting").click()
    expect(page).to_have_url("/jobs?project=llm&state=waiting")

    visit(page, "/")
    expect(page.get_by_role("region", name="Queue")).to_contain_text(pool.client.show("second").reason)
    expect(page.locator(".map .gpu")).to_have_count(12)
    expect(page.locator(".map .gpu.guaranteed")).to_have_count(2)
    expect(page.locator(".map .gpu", has_text="first")).to_have_count(3)
    pool.client.stop("second"), pool.client.stop("first")
    expect(page.locator(".map .gpu", has_text="first")).to_have_count(0)


def test_the_keyboard_reaches_a_node_and_the_theme_is_kept(page):
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.locator(".map a").first.focus()
    for key in ("End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url("/nodes/virtual-1")
    for _ in range(2):
        page.get_by_role("button", name="Theme").press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 25)")


def test_an_endpoint_is_tried_and_gets_a_key(tab, page, pool):
    pool.client.apply(cast.ENDPOINT)
    page.get_by_role("link", name="Endpoints").click()
    page.get_by_role("link", name="chat").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("chat ready")
    expect(page.get_by_role("button", name="Roll back")).to_have_count(0)
    pool.client.stop("chat")
    expect(page.get_by_label("Message")).to_have_count(0)
    pool.client.restart("chat")
    expect(page.get_by_role("heading", level=1)).to_have_text("chat ready")
    page.get_by_label("Message").fill(f"hello {MARKUP}")
    for _ in range(2):
        press(page, "Send")
        expect(page.locator("#try-status")).to_contain_text("Status 200")
    expect(page.get_by_role("log", name="Answer")).to_have_text(f"hello {MARKUP}")
    expect(page.get_by_role("main")).to_contain_text("2 requests in the last")
    keys = pool.client.keys()
    assert [(key.name, key.endpoint) for key in keys] == [("(tries in the console)", "chat")]

    page.get_by_text("Request", exact=True).click()
    page.get_by_label("Path").fill("no slash")
    press(page, "Send")
    tab.expect_refusal(422)
    expect(page.get_by_label("Path")).to_have_accessible_description(re.compile("a path like"))

    page.get_by_label("Whose it is").fill(MARKUP)
    page.get_by_label("Priority").select_option("low")
    press(page, "Create a key")
    expect(page.get_by_role("row", name=MARKUP).first).to_contain_text("low priority")
    expect(page.locator("#secret")).to_contain_text("gpupool_key_")
    expect(page).to_have_url(re.compile(r"/endpoints/e-\w+$"))
    page.get_by_role("row", name=MARKUP).get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("row", name=MARKUP).first).to_contain_text("revoked")
    expect(page.locator("#secret")).to_have_count(0)


def test_a_node_is_drained_resumed_and_seen_to_fail(page, pool):
    visit(page, "/nodes")
    page.get_by_role("link", name="virtual-2").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_label("Reason").press("Enter")
    assert pool.client.node("virtual-2").repair is None
    page.get_by_label("Work leaves").select_option("now")
    press(page, "Drain")
    expect(page.locator("#reason")).to_contain_text(MARKUP)
    press(page, "Resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("virtual-2 ready")
    press(page, "Test")
    expect(page.get_by_role("region", name="Events")).to_contain_text("a standard test was asked for")
    expect(page.get_by_role("heading", level=1)).to_have_text("virtual-2 ready")

    pool.client.apply(
        cast.pool(gpus=12)
        | {"health": {"rules": {"xid-79": {"action": "replace"}}, "max_replacements_per_hour": 0}}
    )
    write_to_log(pool.home / "machines/virtual-2", f"{cast.FATAL_LOG_LINE} {MARKUP}")
    expect(page.locator("#evidence")).to_contain_text(f"fallen off the bus. {MARKUP}")
    assert flaws(page) == []
    visit(page, "/")
    expect(page.locator(".map .gpu.faulty")).to_have_count(4)
    page.locator(".node.is-faulty").click()
    press(page, "Replace")
    expect(page.get_by_role("region", name="Events")).to_contain_text("asked to replace it")
    expect(page.get_by_role("heading", level=1)).to_have_text("virtual-2 ready")
    visit(page, "/reliability")
    expect(page.get_by_role("region", name="Causes")).to_contain_text("xid-79")


def test_usage_is_drilled_down_to_a_job(page, pool):
    pool.client.wait(pool.submit("counted", "sleep 0.2", project="vision"))
    visit(page, "/usage?overhead=spread")
    for name in ("research", "vision", pool.client.show("counted").user):
        page.get_by_role("region", name="Charges").get_by_role("link", name=name).click()
    expect(page).to_have_url(re.compile(r"/usage\?overhead=spread&team=research&project=vision&user="))
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert ",counted,charge," in download.value.path().read_text()
    page.get_by_role("link", name="counted").click()
    expect(page.get_by_role("row", name="counted")).to_contain_text("succeeded")


def test_a_plan_from_its_upload_to_its_report(page, pool, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(MAX_UPLOAD_BYTES)
    visit(page, "/plans")
    history = page.get_by_label("History")
    history.set_input_files(huge.name)
    press(page, "Start the plan")
    expect(history).to_have_accessible_description(re.compile("come to 256 MiB"))

    history.set_input_files(
        {"name": "jobs.csv", "mimeType": "text/csv", "buffer": JOBS.replace("night", MARKUP).encode()}
    )
    press(page, "Start the plan")
    expect(page.get_by_role("heading", name="One shared pool needs 16 GPUs, against 32")).to_be_visible(
        timeout=200_000
    )
    assert flaws(page) == []
    page.get_by_role("link", name="Read the report").click()
    expect(page.locator(".main-svg").first).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text(MARKUP)


def test_a_page_says_when_the_pool_is_down_and_comes_back_with_it(tab, page, pool):
    visit(page, "/events")
    expect(page.get_by_role("status")).to_have_text("Live")
    pool.gpupool("down")
    expect(page.get_by_role("status")).to_contain_text("Not live")
    pool.gpupool("up", "--detach", "--port", pool.url.rpartition(":")[2])
    expect(page.get_by_role("row").nth(1)).to_contain_text("the control plane started")
    expect(page.get_by_role("status")).to_have_text("Live")
    tab.complaints[:] = [one for one in tab.complaints if "ERR_CONNECTION_" not in one]


def test_another_site_cannot_act_for_a_signed_in_browser(browser, pool):
    evil = pool.url.replace("127.0.0.1", "evil.test")
    neighbour = "http://127.0.0.1:9999"
    with watched_page(browser, [pool.url, evil, neighbour]) as tab:
        sign_in(tab, pool)
        # Another port is the same site to a cookie, so this form does carry the session.
        form = f'<form method="post" action="{pool.url}/nodes/virtual-0/drain"><button>Win</button></form>'
        tab.page.route(f"{neighbour}/", lambda route: route.fulfill(body=form, content_type="text/html"))
        tab.page.goto(neighbour)
        press(tab.page, "Win")
        expect(tab.page.locator("body")).to_contain_text("comes from another site")
        assert tab.page.goto(evil).status == 403
        tab.complaints[:] = [
            one for one in tab.complaints if "status of 403" not in one and "favicon" not in one
        ]
    assert pool.client.node("virtual-0").repair is None


def test_single_sign_on_through_the_providers_own_page(browser, pool, tmp_path):
    site = pool.url.replace("127.0.0.1", "pool.test")
    with (
        identity_provider(tmp_path) as provider,
        watched_page(browser, [site], third_parties=[provider.origin]) as tab,
    ):
        provider.add_client("gpupool", "the-secret", f"{site}/sign-in/callback")
        provider.add_user("analyst", "a-long-password", email="analyst@example.com", groups=["finance"])
        pool.client.set_secret("OIDC", "the-secret", control_plane=True)
        oidc = {"issuer": provider.issuer, "client_id": "gpupool", "secret": "OIDC", "viewers": "finance"}
        pool.client.apply(cast.pool(gpus=12) | {"access": {"url": site, "oidc": oidc}})
        page = tab.page
        page.goto(f"{site}/usage?by=day")
        assert flaws(page) == []
        page.get_by_role("link", name="Use single sign-on").click()
        provider.sign_in(page, "analyst", "a-long-password")
        expect(page).to_have_url(f"{site}/usage?by=day")
        page.get_by_role("link", name="analyst@example.com viewer").click()
        press(page, "Sign out")
        page.goto(site)
        expect(page.get_by_role("heading")).to_have_text("Sign in to gpupool")
    pool.client.apply(cast.pool(gpus=12))


@pytest.mark.parametrize(("scheme", "viewport"), [("light", WIDE), ("dark", NARROW)])
def test_every_page_of_a_used_pool_is_accessible_and_fits(browser, pool, scheme, viewport):
    pool.client.apply(cast.pool(gpus=12)), pool.client.apply(cast.ENDPOINT)
    job, found = pool.submit(f"shown-{scheme}", "echo text; sleep 600", project="llm"), []
    with watched_page(browser, [pool.url], viewport=viewport, color_scheme=scheme, base_url=pool.url) as tab:
        sign_in(tab, pool)
        for path in (
            *SECTIONS,
            "/usage?team=research&project=llm",
            "/?only=llm",
            f"/jobs/{job}",
            "/endpoints/chat",
            "/nodes/virtual-0",
            "/submit",
            "/account",
        ):
            visit(tab.page, path)
            found += flaws(tab.page)
    assert found == []


def test_the_map_by_load_follows_the_driver(browser, tmp_path):
    with StubbedPool(tmp_path) as pool, watched_page(browser, [pool.up().client.status().url]) as tab:
        (_, busy), _, page = pool.start_job("busy"), pool.start_job("lazy"), tab.page
        sign_in(tab, pool)
        page.get_by_role("link", name="By load").click()
        pool.stub.change(f"GPU-{busy}", utilization=90, sm_activity=80)
        expect(page.locator(".map .gpu.load4")).to_have_text("busy90%")
        expect(page.locator(".map .gpu.idle")).to_have_text("lazyidle")
        assert flaws(page) == []
        page.locator(".map a").click()
        expect(page.get_by_role("row", name="busy").first).to_contain_text("90%")
