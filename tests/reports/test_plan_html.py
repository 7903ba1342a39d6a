import html
import math
import re
from dataclasses import replace

import pytest

from gpupool.reports.palette import SERIES
from gpupool.reports.plan.page import plan_html
from gpupool.reports.wording import visible
from tests.reports import plan_samples as plans
from tests.reports.pages import figures, parsed
from tests.reports.samples import HOSTILE


def page(report):
    return parsed(plan_html(report))


def charts(found):
    return [figures(found)[f"type1-{name}-chart"] for name in ("demand", "waits", "cost")]


def sections(found):
    return [one.attributes["id"].removeprefix("type1-") for one in found.all("section")]


@pytest.fixture(scope="module")
def full():
    return page(plans.full())


def test_the_answer_and_its_warnings_come_first_and_the_method_last(full):
    assert full["answer"].text.startswith("One shared pool needs 272 H100 GPUs")
    assert "Saving a year 1,261,440 USD" in full["headlines"].text
    assert " ".join(sections(full)) == (
        "headlines warnings sizes demand waits services money mix renewals pools hours faults "
        "method assumptions sources"
    )


def test_it_loads_nothing(full):
    links = {one.attributes[key] for one in full.walk() for key in ("src", "href") if key in one.attributes}
    assert links == {"data:,"}
    assert any("default-src 'none'" in one.attributes.get("content", "") for one in full.all("meta"))
    assert not re.search(r"url\(|@import", full.all("style")[0].text)


def test_the_charts_mark_the_sizes_the_target_and_the_answer(full):
    demand, waits, cost = charts(full)
    assert [line["y0"] for line in demand["layout"]["shapes"]] == [272, 344, 384]
    assert demand["data"][0]["x"][0] == "2026-09-01 00:00:00"
    answer, target = waits["layout"]["shapes"]
    assert answer["x0"] == 264
    slowest = waits["data"][-1]
    assert [gpus for gpus, y in zip(slowest["x"], slowest["y"], strict=True) if y > target["y0"]] == [
        216,
        240,
        256,
    ]
    assert cost["layout"]["shapes"][0]["x0"] == 240
    assert ["256", "missed for research", "50 min", "144", "310"] in full["type1-waits"].rows


def test_a_team_keeps_its_pools_colour(full):
    demand, waits, _ = charts(full)
    areas = {one["hovertemplate"].split(":")[0]: one["fillcolor"] for one in demand["data"][1:]}
    assert {one["hovertext"][0].split("<br>")[0]: one["line"]["color"] for one in waits["data"]} == areas


def test_the_least_plan_is_undated_and_invents_nothing():
    found = page(plans.minimal())
    assert " ".join(sections(found)) == "headlines sizes demand pools faults method sources"
    assert "Saving a year unknown" in found["headlines"].text
    assert "unknown. On Slurm, add the output of sacctmgr -P show event" in found["faults"].text
    [demand] = figures(found).values()
    assert (demand["layout"]["xaxis"]["tickprefix"], demand["data"][0]["x"][-1]) == ("day ", 28)


def test_pools_beyond_the_palette_are_folded_and_still_add_up():
    report = plans.crowded()
    found = page(report)
    _, *areas = figures(found)["type1-demand-chart"]["data"]
    assert len({area["fillcolor"] for area in areas}) == len(areas) == len(SERIES) + 1
    means = report.gpu_types["H100"].timeline.mean_gpus.values()
    assert sum(area["y"][5] for area in areas) == pytest.approx(sum(one[5] for one in means), abs=0.1)
    assert "34 others" in found["type1-demand"].text


def test_each_type_has_its_sections_under_one_answer():
    found = page(plans.three_types())
    assert "needs 816 GPUs" in found["answer"].text
    assert "Saving a year 1,261,440 EUR 1,261,440 USD" in found["headlines"].text
    assert [found[f"type{number}"].text for number in (1, 2, 3)] == ["H100", "A100", "GPUs of no stated type"]
    assert found["type3-money"] is None
    assert all(found[chart] for chart in figures(found))


def test_virtual_gpus_are_labelled():
    found = page(plans.virtual())
    for part in (
        *found.all("h1"),
        *(found[name] for name in ("answer", "headlines", "type1-sizes", "pools")),
    ):
        assert "virtual" in part.text.lower()


def test_warnings_are_sentences_that_keep_names_and_drop_folders():
    report = plans.minimal()
    names = "/home/ann/jobs.csv", "/a/same.csv", "/b/same.csv"
    warnings = ["the history is short", "research has gaps.", "/home/ann/jobs.csv: it has no start times"]
    sources = [replace(report.sources[0], name=name) for name in names]
    found = page(replace(report, sources=sources, warnings=warnings))
    assert [one.text for one in found["warnings"].all("li")] == [
        "The history is short.",
        "research has gaps.",
        "jobs.csv: it has no start times.",
    ]
    assert [row[0] for row in found["sources"].rows[1:]] == ["jobs.csv", *names[1:]]


def test_far_sizes_without_waits_are_in_the_table_only():
    report = plans.full()
    trials = report.gpu_types["H100"].trials
    flat = [replace(trials[-1], gpus=gpus, waits_seconds={"research": 0}) for gpus in (328, 400, 900)]
    found = page(plans.changed(report, trials=trials + flat))
    assert charts(found)[1]["data"][-1]["x"][-1] == 400
    assert "900" in [row[0] for row in found["type1-waits"].rows]


def test_a_job_that_never_runs_does_not_break_the_charts():
    report = plans.full()
    first, *others = report.gpu_types["H100"].trials
    trials = [replace(first, waits_seconds={"research": math.inf}), *others]
    found = page(plans.changed(report, trials=trials))
    assert "Infinity" not in found["figures"].text
    assert "never runs" in found["type1-waits"].text


@pytest.mark.parametrize("name", [one for one in HOSTILE if re.search("[<{\x1b\u202e]", one)])
def test_names_stay_text(name):
    found, text = page(plans.full(["plain", name], name)), visible(name)
    for part in ("answer", "warnings", "pools", "hours", "assumptions", "sources"):
        assert text in found[part].text
    for part in ("demand", "waits", "services", "renewals"):
        assert text in found[f"type1-{part}"].text
    assert (len(found.all("script")), found.all("img", "a", "b", "r")) == (3, [])
    demand, waits, _ = charts(found)
    labels = [one["hovertemplate"].split(": %{y")[0] for one in demand["data"]]
    labels += [one["hovertext"][0].split("<br>")[0] for one in waits["data"]]
    assert not re.search("[<>%]", "".join(labels))
    assert [*map(html.unescape, labels)].count(text) == 2
