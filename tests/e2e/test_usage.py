"""`usage`, `commitments`, `export` and `reprice`, through the real command."""

import csv
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

JOBS = """\
JobID|User|Account|State|Start|End|AllocTRES
1|ada|ml-llm|COMPLETED|2026-03-31T22:00:00|2026-04-01T02:00:00|cpu=8,gres/gpu=2
1.batch||ml-llm|COMPLETED|2026-03-31T22:00:00|2026-04-01T02:00:00|cpu=8,gres/gpu=2
2|=bo|web|PREEMPTED|2026-03-31T23:00:00|2026-04-01T00:00:00|gres/gpu=1
"""
PRICES = """\
kind: pool
timezone: Europe/Oslo
teams: {research: {accounts: [ml-*], cost_center: "4100"}}
commitments:
  year: {gpu_type: h100, gpus: 4, start: 2026-01-01, end: 2027-01-01, price_per_gpu_hour: 2.50, currency: EUR}
"""


@pytest.fixture
def last_month():
    """Its last day. A month must not end under the test."""
    while (now := datetime.now(UTC)).month != (now + timedelta(minutes=1)).month:
        time.sleep(1)
    return now.date().replace(day=1) - timedelta(days=1)


def policy(name, price, last_month):
    dates = {"start": str(last_month.replace(day=1)), "end": str(last_month + timedelta(days=120))}
    year = {"gpus": 1, "price_per_gpu_hour": price, "region": "north", **dates}
    return json.dumps({"kind": "pool", "name": name, "commitments": {"year": year}})


@pytest.fixture
def no_pool(tmp_path):
    shell = LivePool(tmp_path)
    shell.write("jobs.txt", JOBS), shell.write("pool.yaml", PRICES)
    return shell


def test_one_export_of_sacct_gives_a_report_with_no_server(no_pool):
    report = no_pool.json("usage", "jobs.txt")
    assert [(row["project"], row["gpu_hours"], row["cost"]) for row in report["rows"]] == [
        ("ml-llm", 8, None),
        ("web", 1, None),
    ]
    assert (report["from"], report["used"]["lost_to_evictions_gpu_hours"]) == ("2026-03-31T22:00:00Z", 1)
    assert not no_pool.home.exists()
    assert "sacct --" in no_pool.gpupool("usage", "--help").stdout


def test_json_is_utf_8_in_any_locale(no_pool):
    no_pool.write("names.txt", JOBS.replace("ada", "josé"))
    no_pool.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert no_pool.json("usage", "names.txt", "--by", "user")["rows"][0]["user"] == "josé"


def test_a_pools_file_adds_teams_prices_and_the_time_zone(no_pool):
    priced = "usage", "jobs.txt", "-f", "pool.yaml"
    report = no_pool.json(*priced, "--by", "month,cost_center")
    assert [(row["month"], row["cost_center"], row["cost"]) for row in report["rows"]] == [
        ("2026-03", "4100", 10),
        ("2026-03", None, 2.5),
        ("2026-04", "4100", 10),
    ]
    assert (report["from"], report["total_cost"]) == ("2026-03-31T22:00:00+02:00", {"EUR": 40})
    (year,) = no_pool.json("commitments", *priced[1:])
    assert (year["used_share"], year["unused_cost"]) == (9 / 16, 17.5)
    no_pool.gpupool(*priced, "--overhead", "spread", "-o", "out.csv")
    with (no_pool.folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert sum(float(row["cost"]) for row in csv.DictReader(file)) == pytest.approx(40)
    for name in ("out.xlsx", "out.html"):
        no_pool.gpupool(*priced, "-o", name)
        assert (no_pool.folder / name).stat().st_size


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("", 1, "name the files to report on"),
        ("-f pool.yaml", 2, "go with job files"),
        ("missing.txt", 2, "missing.txt"),
        ("jobs.txt -o out.pdf", 2, "ends in .csv, .xlsx, .html"),
        ("jobs.txt --map gpus", 2, "KEY=COLUMN"),
        ("jobs.csv -o jobs.csv", 2, "one of the files to read"),
    ],
)
def test_bad_usage_is_explained(no_pool, arguments, status, complaint):
    no_pool.write("jobs.csv", JOBS)
    assert complaint in no_pool.gpupool("usage", *arguments.split(), status=status).stderr
    assert (no_pool.folder / "jobs.csv").read_text() == JOBS


@pytest.mark.timeout(180)
def test_closed_months_lost_work_and_exports_of_two_pools(fresh, tmp_path, last_month):
    fresh.up(policy("oslo", 2, last_month), gpus="1x1")
    month = "usage", "--month", f"{last_month:%Y-%m}"
    assert fresh.json(*month)["total_cost"] == {"USD": last_month.day * 48}
    assert (
        "closed months keep" in fresh.gpupool("apply", "-f", "-", stdin=policy("oslo", 3, last_month)).stderr
    )
    assert fresh.json(*month)["total_cost"] == {"USD": last_month.day * 48}
    before, after = last_month.day * 48, last_month.day * 72
    assert (
        f"{after:,}.00 USD in place of {before:,}.00" in fresh.gpupool("reprice", "--all", "--dry-run").stdout
    )
    assert fresh.json("reprice", "--all") == [
        {"month": month[-1], "changed": True, "cost_before": {"USD": before}, "cost_after": {"USD": after}}
    ]
    assert fresh.json(*month)["total_cost"] == {"USD": last_month.day * 72}
    assert "north" in fresh.gpupool("commitments").stdout

    saves = "trap 'touch $GPUPOOL_CHECKPOINT_DIR/.saved; exit' TERM"
    for name, trap in (("saves", saves), ("forgets", "true")):
        fresh.submit(name, f"{trap}; sleep 1; echo warm; sleep 600 & wait", priority="low")
        eventually(lambda name=name: "warm" in fresh.log(name), "a second of work")
        fresh.gpupool("run", "--name", "rush", "--priority", "high", "--", "true")
        fresh.stop_all()
    lost_s = {
        row.workload: row.lost_to_evictions_gpu_hours * 3600 for row in fresh.client.usage("workload").rows
    }
    assert lost_s["rush"] == 0 <= lost_s["saves"] < 1 < lost_s["forgets"]

    fresh.gpupool("export", "-o", "oslo.gz")
    (tmp_path / "other").mkdir()
    with LivePool(tmp_path / "other") as other:
        other.up(policy("lund", 1, last_month), gpus="1x1").gpupool("run", "--", "true")
        (tmp_path / "lund.gz").write_bytes(other.client.export())
        used = {
            "oslo": fresh.client.usage().gpu_hours["used"],
            "lund": other.client.usage().gpu_hours["used"],
        }
    both = fresh.json("usage", "oslo.gz", "lund.gz", "--by", "pool")
    assert {row["pool"]: row["gpu_hours"] for row in both["rows"]} == used
    assert [one["pool"] for one in both["commitments"]] == ["oslo", "lund"]


def test_a_plan_comes_from_the_running_pool_or_from_its_export(fresh, last_month):
    teams = {name: {"projects": [name], "quota": 2} for name in ("a", "b")}
    pool = fresh.up(json.dumps(json.loads(policy("lab", 2, last_month)) | {"teams": teams}))
    for project in teams:
        pool.gpupool("run", "--project", project, "--gpus", "3", "--", "sleep", "0.2")
    live = pool.json("plan", "-o", "plan.html")
    assert [(live[method]["separate"], live[method]["shared"]) for method in ("peak", "replay")] == [
        (6, 3),
        (8, 4),
    ]
    (of_type,) = live["gpu_types"].values()
    assert (live["virtual"], live["split_by"], of_type["node_gpus"]) == (True, "team", 4)
    assert [(one["commitment"], one["renew_gpus"]) for one in of_type["renewals"]] == [("year", 4)]
    assert "virtual" in (pool.folder / "plan.html").read_text()
    pool.gpupool("export", "-o", "lab.gpupool.gz")
    assert "One shared pool needs 4" in pool.gpupool("plan", "lab.gpupool.gz").stdout
