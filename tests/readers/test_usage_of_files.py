"""Files, from the real command's options to its report."""

import gzip
from pathlib import Path

import pytest

from gpupool.readers.jobs.vocabulary import TABLE_NAMES
from gpupool.readers.sacct_command import SACCT_COMMAND
from tests.readers.reading import FOX_COLUMNS, sacct
from tests.support.live_pool import LivePool
from tests.support.needs import shared_data

pytestmark = pytest.mark.slow

TABLE = "id,user,gpus,start,end\n1,åsa,0.5,2026-03-02 10:00,2026-03-04 10:00\n"


@pytest.fixture
def shell(tmp_path):
    return LivePool(tmp_path)


def used(report):
    return report["gpu_hours"]["used"]


@pytest.mark.parametrize(
    ("data", "files", "hours", "within"),
    [
        ("jobs/microsoft-itp", "*.csv", 1_632_719.74, 0.005),
        ("demand/helios-earth", "*.csv.gz", 424_772.6, 0.05),
        ("demand", "three-pools.csv", (340 - 97) * 7 * 24, 0),
        ("slurm/lab-22.05", "sacct-P-X-duplicates-final.txt", 2189 / 3600, 1e-9),
        ("slurm/lab-22.05", "sacct-P*duplicates*.txt", 2189 / 3600, 1e-9),
    ],
)
def test_published_figures(shell, data, files, hours, within):
    paths = sorted(shared_data(data).glob(files))
    report = shell.json("usage", *map(str, paths))
    assert used(report) == pytest.approx(hours, abs=within)
    assert sum(row["gpu_hours"] for row in report["rows"]) == pytest.approx(used(report))


def test_an_export_without_a_header(shell):
    path = shared_data("slurm/fox/sacct_2025-09.txt")
    report = shell.json("usage", str(path), "--columns", FOX_COLUMNS, "--by", "user")
    top = max(report["rows"], key=lambda row: row["gpu_hours"])
    assert used(report) == pytest.approx(933.34, abs=0.005)
    assert (top["user"], top["gpu_hours"]) == ("uc-10000", pytest.approx(331.22, abs=0.005))


def test_a_runaway_record_gets_a_warning(shell):
    report = shell.json("usage", str(shared_data("slurm/mila-sarc/slurm_23_11_5.json")))
    assert any("runaway" in warning for warning in report["warnings"])


def test_untracked_gpus_are_unknown_and_not_0(shell):
    report = shell.json("usage", shell.write("a.txt", sacct({"AllocTRES": "cpu=1"})))
    assert report["gpu_hours"] == {"total": None, "used": None}
    assert any("AccountingStorageTRES" in warning for warning in report["warnings"])


def test_the_parts_of_a_period_sum_to_the_whole(shell):
    """Across a clock change and a month's end, with a job that is still running."""
    finished = {"Start": "2026-03-28T12:00:00", "End": "2026-04-01T01:00:00", "Elapsed": "3-12:00:00"}
    running = {"JobID": "2", "State": "RUNNING", "Start": "2026-03-31T23:00:00", "End": "Unknown"}
    asked = "usage", shell.write("a.txt", sacct(finished, running)), "--timezone", "Europe/Oslo"
    days = shell.json(*asked, "--by", "day")
    assert [row["gpu_hours"] / 4 for row in days["rows"]] == [12, 23, 24, 24 + 1, 1 + 1]
    months = [used(shell.json(*asked, "--month", month)) for month in ("2026-03", "2026-04")]
    assert months == [4 * 84, 4 * 2]
    assert used(days) == sum(months)


def test_a_spreadsheets_copy_overlaps_the_clean_file(shell):
    saved = "GPUs\r\n\r\nID;User;Chips;Start;End\r\n1;åsa;0,5;02.03.2026 10:00;04.03.2026 10:00\r\n;;;;\r\n"
    (shell.folder / "saved.csv").write_bytes(saved.encode("utf-16"))
    asked = "usage", "saved.csv", "--by", "user", "--map", "gpus=chips"
    refusal = shell.gpupool(*asked, status=2).stderr
    assert refusal.startswith("error: saved.csv:4: Start is '02.03.2026 10:00', which is ambiguous")
    report = shell.json(*asked, shell.write("clean.csv", TABLE), "--date-order", "dmy")
    assert [(row["user"], row["gpu_hours"]) for row in report["rows"]] == [("åsa", 24)]
    assert "clean.csv:2: skipped 1 run that another row also has" in report["warnings"]


def test_a_column_that_was_cut_short_is_refused_with_the_command_to_run(shell):
    path = shell.write("a.txt", sacct({"AllocTRES": "billing=2+"}))
    refusal = shell.gpupool("usage", path, status=2).stderr
    assert "a.txt:2: AllocTRES is 'billing=2+', which sacct cut short" in refusal
    assert SACCT_COMMAND in refusal


def test_a_gzip_bomb_is_refused(shell):
    (shell.folder / "a.gz").write_bytes(gzip.compress(TABLE.encode() * 200_000) * 1000)
    assert "unpacks to more than 200 times" in shell.gpupool("usage", "a.gz", status=2).stderr


def test_the_manual_has_the_helps_command_and_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
    assert SACCT_COMMAND in manual.replace(" \\\n  ", " ")
    assert [key for key in TABLE_NAMES if f"| `{key}`" not in manual] == []
