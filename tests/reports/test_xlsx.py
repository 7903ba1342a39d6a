import zipfile
from collections import Counter
from datetime import datetime

import openpyxl
import pytest

from gpupool.reports import sheets
from gpupool.reports.usage import workbook as usage_xlsx
from gpupool.reports.wording import visible
from tests.reports import samples

on = datetime.fromisoformat


@pytest.fixture
def book(written):
    return lambda *arguments: openpyxl.load_workbook(written(".xlsx", *arguments))


def records(sheet):
    headings, *rows = sheet.values
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_a_live_pool_has_every_sheet_with_real_numbers_and_dates(book):
    found = book(samples.live(), ["month", "cost_center"])
    assert found.sheetnames == [
        *("Summary", "Charges", "By team", "By cost center", "By project", "By user"),
        *("Commitments", "Days", "Notes"),
    ]
    charge, [commitment], days = (
        records(found["Charges"])[0],
        records(found["Commitments"]),
        records(found["Days"]),
    )
    assert (charge["Month"], charge["Cost center"], charge["Cost"]) == (on("2026-09-01"), "0042", 54600)
    assert (commitment["Ends"], commitment["Days to notice"]) == (on("2027-01-01"), 27)
    assert (commitment["Used share"], commitment["Unused cost"]) == (pytest.approx(30 / 44), 29400)
    assert [day["Committed GPU-hours"] for day in days] == [64 * 24] * 30
    assert sum(day["Used GPU-hours"] for day in days) == pytest.approx(30000)
    assert [found["Charges"][cell].number_format for cell in ("A2", "F2")] == ["yyyy-mm", "#,##0.00"]
    assert ("total", 100768, "USD", None) in found["Summary"].values
    assert ("Warning", "some hours were not observed, and count as unknown") in found["Notes"].values


def test_tables_have_frozen_headers_and_filters_and_the_summary_a_chart(written):
    path = written(".xlsx", samples.live())
    for sheet in openpyxl.load_workbook(path).worksheets[1:-1]:
        assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("B2", sheet.dimensions)
    with zipfile.ZipFile(path) as archive:
        chart = archive.read("xl/charts/chart1.xml").decode()
    assert "<c:v>committed</c:v>" in chart
    assert "Days!$A$2:$A$31" in chart


@pytest.mark.parametrize("make", samples.SAMPLES)
def test_each_sheet_of_charges_adds_up_to_the_total(book, make):
    sample = make()
    for sheet in book(sample):
        if sheet.title.startswith(("Charges", "By ")):
            sums = Counter()
            for line in records(sheet):
                if line["Currency"]:
                    sums[line["Currency"]] += line["Cost"]
            assert dict(sums) == sample.report.total_cost


def test_unknown_is_never_0(book):
    found = book(samples.job_files())
    charge, day = records(found["Charges"])[0], records(found["Days"])[0]
    assert {charge["Cost"], charge["Idle GPU-hours"], day["Free GPU-hours"], day["Busy GPU-hours"]} == {
        "unknown"
    }
    assert not any(value == 0 for sheet in book(samples.untracked()) for row in sheet.values for value in row)


def test_rows_past_a_sheets_end_go_on_in_the_next(book, monkeypatch):
    monkeypatch.setattr(sheets, "SHEET_ROWS", 13)
    sample = samples.job_files().but(days=[])
    found = book(sample, ["user"])
    pages = [records(sheet) for sheet in found if sheet.title.startswith("Charges")]
    assert [len(page) for page in pages] == [12, 12, 6]
    assert [line["User"] for page in pages for line in page] == [row.user for row in sample.report.rows]


def test_a_large_report_reads_the_same_as_a_small_one(book, monkeypatch):
    small = [list(sheet.values) for sheet in book(samples.hostile())]
    monkeypatch.setattr(usage_xlsx, "_MOST_ROWS_IN_MEMORY", 0)
    assert [list(sheet.values) for sheet in book(samples.hostile())] == small


def test_text_past_a_cells_end_says_that_it_was_cut(book):
    name = book(samples.sample([samples.row(1, project="😀" * 20_000)]))["Charges"]["A2"].value
    assert name.endswith("(cut: a cell holds no more)")
    assert len(name.encode("utf-16-le")) // 2 <= 32_767


def test_names_stay_text(book):
    found = book(samples.hostile())
    names = {visible(name) for name in samples.HOSTILE}
    for title, heading in (("Charges", "Project"), ("By user", "User"), ("Commitments", "Provider")):
        assert {line[heading] for line in records(found[title])} >= names
    assert {text for about, text in found["Notes"].values if about == "Warning"} == names
    for cell in (cell for sheet in found for row in sheet.rows for cell in row):
        assert cell.data_type in "snd"
        assert cell.hyperlink is None
        assert cell.quotePrefix or not (cell.data_type == "s" and cell.value[0] in "=+-@")
