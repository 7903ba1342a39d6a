import csv
from collections import Counter
from decimal import Decimal

import pytest

from gpupool.reports.wording import visible
from tests.reports import samples


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("by", [[], ["team", "user"]], ids=len)
@pytest.mark.parametrize("make", samples.SAMPLES)
def test_costs_add_up_to_the_total_of_each_currency(written, make, by):
    sample, sums = make(), Counter()
    for line in read(written(".csv", sample, by)):
        if line["cost"]:
            sums[line["currency"]] += Decimal(line["cost"])
    assert dict(sums) == sample.report.total_cost
    assert sample.asked == []


def test_overhead_lines_are_marked_and_the_hours_add_up(written):
    lines = read(written(".csv", samples.live()))
    overhead = {line["overhead_item"]: line["project"] for line in lines if line["kind"] == "overhead"}
    assert overhead == dict.fromkeys(("down", "free", "unprovisioned", "unknown", "storage"), "")
    assert sum(float(line["gpu_hours"] or 0) for line in lines) == 46080


def test_overhead_that_could_not_be_spread_is_still_a_line(written):
    left = {"EUR": Decimal("12.34")}
    lines = read(written(".csv", samples.spread().but(overhead_cost=left)))
    assert [(one["overhead_item"], one["cost"]) for one in lines if one["kind"] == "overhead"] == [
        ("not spread", "12.34")
    ]


def test_unknown_is_never_0(written):
    line = read(written(".csv", samples.job_files()))[0]
    assert (line["cost"], line["idle_gpu_hours"], line["energy_kwh"]) == ("", "", "")
    assert [line["gpu_hours"] for line in read(written(".csv", samples.untracked()))] == ["unknown"]


def test_it_is_in_the_form_that_excel_expects_and_names_its_period(written):
    path = written(".csv", samples.live().but(virtual=True))
    assert path.read_bytes().startswith(b"\xef\xbb\xbfproject,kind,")
    assert path.read_bytes().endswith(b",2026-09-01T00:00:00+02:00,2026-10-01T00:00:00+02:00,true\r\n")


@pytest.mark.parametrize("name", samples.HOSTILE)
def test_names_stay_text(written, name):
    found = read(written(".csv", samples.only(name)))[0]["project"]
    assert found.replace("'", "") == visible(name).replace("'", "")
    assert found.isprintable()
    assert not any(piece.startswith(tuple("=+-@")) for piece in found.split(";"))


def test_a_formula_behind_spaces_is_quoted_and_a_plain_name_is_not(written):
    sample = samples.sample([samples.row(2, project=" =1"), samples.row(1, project="a-b@c")])
    assert [line["project"] for line in read(written(".csv", sample))] == ["' =1", "a-b@c"]
