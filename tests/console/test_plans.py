"""The planner's pages, which run the real command."""

import gzip
import json
import subprocess

import pytest

from gpupool.console.plans import options, runner, shelf
from tests.console.rig import link, marked, table, words
from tests.support.live_pool import BIN
from tests.support.waiting import eventually

JOBS = "team,gpus,start,end\n" + "".join(
    f"{team},16,2026-03-{day:02}T{hour:02}:00,2026-03-{day:02}T{hour + 6:02}:00\n"
    for day in range(1, 15)
    for team, hour in (("day", 8), ("night", 16))
)


def start(browser, *files, **typed):
    return browser.post(
        "/plans", data=typed, files=[("files", one) for one in files] or {"growth": (None, "")}
    )


def outcome(browser, answer):
    def is_over():
        page = browser.get(answer.headers["location"])
        return 'id="again"' in page.text and page

    return eventually(is_over, "the plan to end", timeout_s=100)


@pytest.fixture
def paused(site):
    """No plan is run."""
    site.console.planner.close()
    return site


def test_every_field_is_an_option_of_the_command():
    from gpupool.cli.plan import plan

    flags = {flag: one for one in plan.params for flag in one.opts}
    assert {name: flags[f"--{name}"].multiple for name in options.OPTIONS} == {
        name: one.repeats for name, one in options.OPTIONS.items()
    }


@pytest.mark.slow
def test_an_upload_gives_the_commands_answer_after_a_refusal_that_marks_its_field(site, tmp_path):
    browser, unusual = site.browser("viewer"), JOBS.replace("gpus", "chips")
    failed = outcome(
        browser, start(browser, ("C:\\x\\jobs.csv.gz", gzip.compress(unusual.encode())), price="2.5")
    )
    assert (list(marked(failed)), 'value="2.5"' in failed.text) == (["map"], True)
    assert "jobs.csv.gz" in marked(failed)["map"]
    assert ("“Unusual columns”" in marked(failed)["map"], "--map" in words(failed)) == (True, False)
    assert str(tmp_path) not in failed.text

    again = f"{failed.url.path}/again"
    bad_value = outcome(browser, browser.post(again, data={"map": "gpus=chips", "growth": "--output=x.html"}))
    assert "is not a growth" in marked(bad_value)["growth"]
    done = outcome(browser, browser.post(again, data={"map": "gpus=chips", "price": "2.5"}))
    (tmp_path / "jobs.csv").write_text(JOBS)
    sizes = json.loads(subprocess.check_output([BIN / "gpupool", "plan", tmp_path / "jobs.csv", "--json"]))[
        "replay"
    ]
    assert f"needs {sizes['shared']} GPUs, against {sizes['separate']} in" in words(done)

    report = browser.get(link(done, "Read the report"))
    assert "sandbox allow-scripts;" in report.headers["content-security-policy"]
    assert "One shared pool" in report.text
    assert [site.browser(user).get(report.url.path).status_code for user in ("member", "admin")] == [404, 200]


@pytest.mark.slow
def test_a_plan_outlasts_a_restart_and_a_late_one_is_stopped(paused, monkeypatch):
    first = start(paused.browser("member"), ("jobs.csv", JOBS), method="peak")
    (paused.plans / "p-cut-short").mkdir()
    paused.open_console()
    assert "One shared pool needs" in words(outcome(paused.browser("member"), first))
    assert len(list(paused.plans.iterdir())) == 1

    monkeypatch.setattr(runner, "TIME_LIMIT_S", 0)
    browser = paused.browser("member")
    assert "reached the limit" in words(outcome(browser, start(browser, ("jobs.csv", JOBS))))


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("../../x.csv", "x.csv"),
        ("-", "file"),
        ("--help", "help"),
        ("a<b>\u202e.csv", "a_b__.csv"),
        ("é" * 300, "é" * 100),
    ],
)
def test_a_files_name_is_only_ever_a_name(paused, sent, kept):
    start(paused.browser("viewer"), (sent, JOBS))
    (file,) = paused.plans.glob("*/files/*")
    assert (file.name, file.read_text()) == (kept, JOBS)


@pytest.mark.parametrize(
    ("files", "typed", "field", "cause"),
    [
        ([("a.csv", JOBS), ("x/a.csv", JOBS)], {}, "files", "Two files are called a.csv"),
        ([(f"{number}.csv", "x") for number in range(21)], {}, "files", "at most 20"),
        ([("a.csv", JOBS)], {"growth": "1\n2"}, "growth", "one line"),
    ],
)
def test_a_refused_upload_leaves_nothing_and_keeps_what_was_typed(paused, files, typed, field, cause):
    # A browser sends the fields in the order of the form, where files come first.
    parts = [
        *(("files", one) for one in files),
        *((name, (None, text)) for name, text in {"price": "7", **typed}.items()),
    ]
    answer = paused.browser("viewer").post("/plans", files=parts)
    assert (cause in marked(answer)[field], 'value="7"' in answer.text) == (True, True)
    assert list(paused.plans.iterdir()) == []


def test_an_upload_that_is_cut_short_starts_no_plan(paused):
    body = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.csv"\r\n\r\nteam,gpus'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert (
        "cut short" in marked(paused.browser("viewer").post("/plans", content=body, headers=headers))["files"]
    )
    assert list(paused.plans.iterdir()) == []


def test_a_user_has_only_so_many_plans(paused, monkeypatch):
    monkeypatch.setattr(shelf, "MOST_KEPT", 4)
    browser, other = paused.browser("viewer"), paused.browser("member")
    others = start(other).headers["location"]
    addresses = [start(browser).headers["location"] for _ in range(shelf.MOST_UNFINISHED)]
    refused = start(browser, ("jobs.csv", b"x"), growth="77%")
    assert ("3 plans under way" in words(refused), 'value="77%"' in refused.text) == (True, True)
    assert [browser.post(f"{others}/{deed}").status_code for deed in ("stop", "delete", "again")] == [404] * 3
    for address in addresses:
        browser.post(f"{address}/stop")
    start(browser), start(browser)
    assert [row[1] for row in table(browser.get("/plans"), "Plans")] == ["waiting"] * 2 + ["stopped"] * 2
    assert (browser.get(addresses[0]).status_code, len(list(paused.plans.iterdir()))) == (404, 5)


def test_files_count_once_and_the_heaviest_user_makes_way(paused, monkeypatch):
    monkeypatch.setattr(shelf, "MOST_BYTES", 25_000)
    light, heavy = paused.browser("member"), paused.browser("viewer")

    def finished(browser, answer):
        browser.post(f"{answer.headers['location']}/stop")
        return answer.headers["location"]

    small = finished(light, start(light, ("a.csv", b"x" * 1000)))
    first = finished(heavy, start(heavy, ("b.csv", b"x" * 10_000)))
    again = [finished(heavy, heavy.post(f"{first}/again")) for _ in range(4)]
    second = finished(heavy, start(heavy, ("c.csv", b"x" * 10_000)))
    assert {heavy.get(one).status_code for one in (first, *again, second)} == {200}
    start(heavy, ("d.csv", b"x" * 10_000))
    assert [heavy.get(one).status_code for one in (first, *again, second)] == [404] * 5 + [200]
    assert light.get(small).status_code == 200
    assert "all the room" in words(start(light, ("e.csv", b"x" * 20_000)))
