"""Lists, forms and reports, on a pool with a clock of its own."""

import csv
import io
import re
from decimal import Decimal

import openpyxl
import pytest

from benchmarks.console import history
from gpupool.console.paging import PAGE_SIZE
from gpupool.domain.units import DAY_MS
from gpupool.ledger.record.facts import Entry
from gpupool.store.changes import Changes
from tests.console.rig import link, marked, table, words


def all_pages(browser, address, label, onward="Next"):
    while address:
        answer = browser.get(address)
        yield table(answer, label)
        address = link(answer, onward)


def test_jobs_are_paged_from_live_to_ended_and_keep_their_filter(site):
    for number in range(110):
        site.now_ms += 1
        job = site.submit("member", f"n_{number}", gpus=4, nodes=1)
        if number < 45:
            site.call("member", f"POST /workloads/{job}/stop").raise_for_status()
    site.submit("outsider", "n_other", project="llm"), site.submit("member", "nx1")
    pages = list(all_pages(site.browser("viewer"), "/jobs?search=N_&project=chat", "Jobs"))
    assert [len(page) for page in pages] == [PAGE_SIZE, PAGE_SIZE, 10]
    names = [row[0] for page in pages for row in page]
    assert sorted(names) == sorted(f"n_{number}" for number in range(110))
    states = [row[1] for page in pages for row in page]
    assert states == ["waiting"] * 65 + ["stopped"] * 45
    assert [row[0] for row in table(site.browser("viewer").get("/jobs?user=outsider"), "Jobs")] == ["n_other"]
    assert "No job matches" in words(site.browser("viewer").get("/jobs?search=%25"))


def test_the_queue_is_in_order_of_priority_and_says_why(site):
    site.submit("member", "fills", gpus=3, nodes=1), site.submit("member", "fills-too", gpus=3)
    site.submit("member", "later", gpus=4, priority="low"), site.submit("member", "sooner", gpus=4)
    queue = {row[0]: row[-1] for row in table(site.browser("viewer").get("/"), "Queue")}
    assert list(queue)[-2:] == ["sooner", "later"]
    assert queue["sooner"] == site.call("viewer", "GET /workloads/sooner").json()["reason"]


def test_events_are_paged_without_a_gap_and_filtered(site):
    for number in range(60):
        site.submit("member", f"job-{number}", gpus=4)
    site.submit("member", "virtual-1", gpus=4)
    site.call("admin", "POST /nodes/virtual-1/drain", json={"reason": "100% dust"}).raise_for_status()
    browser = site.browser("viewer")
    rows = [row for page in all_pages(browser, "/events?kind=submitted", "Events", "Older") for row in page]
    assert [row[2] for row in rows] == [
        "virtual-1",
        *(f"job-{n}" for n in range(59, -1, -1)),
        "serve",
        "train",
    ]
    assert [row[1] for row in table(browser.get("/events?search=0%25"), "Events")] == ["node", "repair"]
    assert "submitted" not in {row[1] for row in table(browser.get("/events?node=virtual-1"), "Events")}


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"command": " "}, "command", "Say what the job runs"),
        ({"name": "<b>a b"}, "name", "is not a valid name"),
        ({"name": "train"}, "name", "already has a live job"),
        ({"gpus": "9"}, "gpus", "can never fit"),
        ({"nodes": "two"}, "nodes", "Expected a whole number"),
        ({"priority": "high"}, "priority", "normal"),
        ({"project": "llm"}, "project", "not a member"),
        ({"workdir": "here"}, "workdir", "absolute"),
        ({"memory": "64"}, "memory", "Give it a unit"),
        ({"time_limit": "soon"}, "time_limit", "duration"),
        ({"env": "A=1\r\nB"}, "env", "Line 2 is not like"),
        ({"env": "A=1\nA=2"}, "env", "sets A again"),
        ({"env": "a b=1"}, "env", "not a variable name"),
        ({"secrets": "NONE"}, "secrets", "NONE"),
    ],
)
def test_a_refused_job_keeps_what_was_typed_and_marks_the_field(site, typed, field, cause):
    answer = site.browser("member").post(
        "/submit", data={"command": "a </textarea>\nb", "grace": "9s", **typed}
    )
    assert list(marked(answer)) == [field]
    assert cause in marked(answer)[field]
    assert 'value="9s"' in answer.text
    assert "command" in typed or "a &lt;/textarea&gt;\nb</textarea>" in answer.text
    assert len(site.pool.workloads) == 2


def test_the_form_gives_the_spec_that_a_file_would(site):
    typed = {
        "name": " x ",
        "command": "a\r\nb",
        "gpus": "2",
        "grace": "1m",
        "on_eviction": "stop",
        "cpus": "",
    }
    site.browser("member").post("/submit", data=typed | {"env": "# note\r\nexport A = 'b c'\r\n\r\nD=e=f"})
    spec = site.call("member", "GET /workloads/x").json()["spec"]
    wanted = {
        "command": "a\nb",
        "gpus": "2",
        "grace": "1m",
        "on_eviction": "stop",
        "env": {"A": "b c", "D": "e=f"},
    }
    assert {key: spec[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("address", "typed", "field"),
    [
        ("/endpoints/serve/keys", {"name": "kept", "requests_per_minute": "0"}, "requests_per_minute"),
        ("/endpoints/serve/keys", {"name": "kept", "tokens_per_minute": "²"}, "tokens_per_minute"),
        ("/nodes/virtual-1/drain", {"reason": "kept", "when": "soon"}, "when"),
        ("/nodes/virtual-1/test", {"reason": "kept", "depth": "x"}, "depth"),
    ],
)
def test_the_other_forms_do_the_same(site, address, typed, field):
    browser = site.browser("admin")
    before = site.trace()
    answer = browser.post(address, data=typed)
    assert (list(marked(answer)), 'value="kept"' in answer.text, site.trace()) == ([field], True, before)


@pytest.mark.parametrize("page", ["/usage", "/reliability", "/commitments"])
@pytest.mark.parametrize(("query", "field"), [("from=soon", "from"), ("from=2027-02-01&to=2027-01-01", "to")])
def test_a_period_that_makes_no_sense_marks_its_field(site, page, query, field):
    site.set_policy(commitments={"one": {"gpus": 8, "start": "2027-01-01", "end": "2028-01-01"}})
    answer = site.browser("viewer").get(f"{page}?{query}")
    assert (list(marked(answer)), f'value="{query.rpartition("=")[2]}"' in answer.text) == ([field], True)


def test_a_deed_that_cannot_be_done_says_why_on_its_page(site):
    answer = site.browser("member").post("/work/serve/rollback")
    assert (answer.status_code, "no earlier version" in words(answer), "Replicas" in words(answer)) == (
        409,
        True,
        True,
    )


@pytest.fixture
def month(site):
    """Ten days of jobs, under two prices."""
    start_ms, nodes = site.now_ms - 10 * DAY_MS, list(site.pool.nodes.values())
    changes = Changes(entries=[Entry(start_ms, f"node/{one.name}", history.in_service(one)) for one in nodes])
    for _, _, entries, _ in history.jobs_on(nodes, 300, start_ms, site.now_ms, gpu_counts=(4, 3)):
        changes.entries += entries
    site.store.commit(changes, site.now_ms)
    terms = {"start": "2027-01-04", "end": "2028-01-01"}
    prices = {
        "first": {"gpus": 6, "price_per_gpu_hour": 2.1, **terms},
        "second": {"gpus": 3, "price_per_gpu_hour": 1, **terms},
    }
    site.set_policy(commitments=prices, costs={"power": {"per_month": 100}})
    site.now_ms += 3_600_000
    return site.browser("viewer")


def amount(text):
    return Decimal(text.removesuffix(" USD").replace(",", ""))


@pytest.mark.parametrize("overhead", ["separate", "spread"])
def test_the_drill_has_the_commands_figures_at_every_level(site, month, overhead):
    address, within = f"/usage?month=2027-01&overhead={overhead}", {}
    for key in ("team", "project", "user", "workload"):
        answer = month.get(address)
        question = {"by": ",".join([*within, key]), "month": "2027-01", "overhead": overhead}
        rows = site.call("viewer", "GET /usage", params=question).json()["rows"]
        rows = [row for row in rows if within.items() <= row.items()]
        shown = {row[0]: row for row in table(answer, "Charges")}
        assert bool(table(answer, "Where the hours went")) == (key == "team")
        assert len(rows) >= (2 if key in ("team", "workload") else 1)
        for row in rows:
            _, _, hours, _, _, cost = shown[row[key]]
            assert float(amount(hours)) == pytest.approx(row["gpu_hours"], abs=0.051)
            # Cents are handed out among all jobs by the command, and among this user's by the console.
            assert abs(amount(cost) - Decimal(row["cost"])) <= (Decimal("0.04") if key == "workload" else 0)
        within[key] = rows[0][key]
        last, address = address, link(answer, rows[0][key])
    # The job is only in the ledger, as an imported one is, so no list would have it.
    assert address is None
    name, project = within["workload"], within["project"]
    site.set_policy(teams={"research": {"projects": [project]}, "product": {"projects": ["chat"]}})
    site.submit("admin", name, project=project, gpus=0)
    site.console.glances.forget()
    assert link(month.get(last), name) == f"/jobs?search={name}&project={project}"


def test_the_months_picture_adds_up_to_the_contract(site, month):
    report = site.call("viewer", "GET /usage", params={"month": "2027-01"}).json()
    answer = month.get("/")
    rows = {row[0].split()[0]: row for row in table(answer, "Where the hours went")}
    assert set(rows) >= {"used", "standby", "free", "unprovisioned"}
    assert {name: float(amount(row[1])) for name, row in rows.items()} == pytest.approx(
        {name: hours for name, hours in report["gpu_hours"].items() if hours and name != "total"}, abs=0.051
    )
    assert sum(amount(row[3]) for row in rows.values()) == Decimal(report["contract_cost"]["USD"])
    assert amount(rows["standby"][3]) == Decimal("2.10")
    days = re.findall(r"<g><title>(.*?)</title>", answer.text)
    assert (len(days), days[0], days[-1]) == (31, "1 Jan 2027: no hours", "31 Jan 2027: 216 committed")


def test_downloads_follow_the_filters(site, month):
    page = month.get("/usage?team=research&from=2027-01-08&to=2027-01-10")
    download = month.get(link(page, "CSV"))
    rows = list(csv.DictReader(io.StringIO(download.content.decode("utf-8-sig"))))
    assert download.headers["content-disposition"] == 'attachment; filename="default-usage-2027-01-08.csv"'
    assert {row["team"] for row in rows} == {"research"}
    assert sum(Decimal(row["cost"]) for row in rows) == amount(table(page, "Charges")[-1][-1])
    whole = month.get("/usage")
    assert len(openpyxl.load_workbook(io.BytesIO(month.get(link(whole, "Workbook")).content)).sheetnames) > 2
    assert b"By team" in month.get(link(whole, "Report")).content


def test_a_report_follows_a_change_of_price_at_once(site, month):
    assert "2.10 USD a GPU-hour" in words(month.get("/commitments"))
    site.set_policy(
        commitments={"old": {"gpus": 6, "price_per_gpu_hour": 3, "start": "2027-01-07", "end": "2027-02-01"}}
    )
    page = words(month.get("/commitments"))
    assert ("3.00 USD a GPU-hour" in page, "It ends in 17 days" in page) == (True, True)


def test_dates_replace_the_period_in_its_menu(month):
    chosen = re.findall(
        r"<option[^>]* selected>([^<]*)", month.get("/usage?month=2027-01&to=2027-01-09").text
    )
    assert chosen[0] == "These dates"


@pytest.mark.parametrize("query", ["by=zzz", "team=research&by=team"])
def test_rows_that_cannot_be_had_are_explained(site, query):
    assert "rows can be by" in words(site.browser("viewer").get(f"/usage?{query}"))


def test_a_period_too_long_to_draw_marks_its_start(month):
    assert "shorter period" in marked(month.get("/usage?from=1970-01-01"))["from"]


def test_the_tabs_count_what_the_filters_let_through(site):
    browser = site.browser("viewer")
    assert "Nothing is running" in words(browser.get("/jobs?state=running"))
    for name in ("apple", "pear"):
        site.submit("member", name, gpus=0)
    site.console.glances.forget()
    counts = [
        re.findall(r'"count">(\d+)', browser.get(f"/jobs?search={part}").text) for part in ("p", "ear", "x")
    ]
    assert [sum(map(int, one)) for one in counts] == [2, 1, 0]


def test_any_name_may_be_in_an_address_and_a_page_answers_head(site):
    browser = site.browser("viewer")
    answers = [browser.get(f"{path}?_loop_vars=1&_block_vars=2&path=3") for path in ("/jobs", "/usage")]
    assert [one.status_code for one in (*answers, browser.head("/"), browser.head("/sign-in"))] == [200] * 4


def test_the_page_of_a_slurm_job_that_has_ended_says_where_to_look(site):
    browser = site.browser("viewer")
    assert "sacct -j 41" in words(browser.get("/jobs/slurm-41"))
    assert browser.get("/jobs/slurm-41", headers={"Accept": "text/event-stream"}).text.startswith(
        "event: outdated"
    )


def test_an_array_links_to_its_tasks(site):
    browser = site.browser("member")
    page = browser.post(
        "/submit",
        data={"name": "many", "command": "x", "array": "3", "after": "train"},
        follow_redirects=True,
    )
    assert "Why it waits: it waits for train to succeed" in words(page)
    site.submit("member", "free", array=2)
    rows = table(browser.get(link(browser.get("/jobs/free"), "2 tasks")), "Jobs")
    assert [row[0] for row in rows] == ["free+0", "free+1"]
