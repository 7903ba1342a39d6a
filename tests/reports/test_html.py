import base64
import hashlib
import html
import re

import pytest

from gpupool.reports.usage.page import MOST_ROWS
from gpupool.reports.wording import visible
from tests.reports import samples
from tests.reports.pages import figures, parsed


@pytest.fixture
def page(written):
    return lambda *arguments: parsed(written(".html", *arguments).read_text(encoding="utf-8"))


def test_a_live_pool_has_all_that_a_renewal_needs(page):
    sample = samples.live()
    found = page(sample)
    for figure in ("100,768.00 USD", "68.2%", "76.7%", "29,400.00 USD", "about 13,230 USD", "1 Nov 2026"):
        assert figure in found["headlines"].text
    assert ["free healthy and unclaimed", "10,000.0", "21.7%"] in found["hours"].rows
    assert "exchangeable no resizable yes" in found["commitments"].text
    assert found["charges-by-team"].rows[1:] == [
        ["research", "26,000.0", "54,600.00 USD"],
        ["product", "5,760.0", "12,096.00 USD"],
        ["Overhead", "14,320.0", "34,072.00 USD"],
        ["Total", "46,080.0", "100,768.00 USD"],
    ]
    assert "some hours were not observed" in found["warnings"].text
    assert "counted from 5 Oct 2026" in found["notes"].text
    assert "Closed: 2026-09" in found["notes"].text
    assert len(sample.asked) <= 5


def test_the_days_stack_up_to_the_commitment(page):
    found = page(samples.live())
    *bars, line = figures(found)["timeline"]["data"]
    assert set(line["y"]) == {64}
    assert [sum(day) for day in zip(*(bar["y"] for bar in bars), strict=True)] == pytest.approx([64] * 30)
    assert len(found["over-time"].rows) == 31


def test_years_of_job_files_go_by_month_and_invent_nothing(page):
    found = page(samples.job_files())
    assert [row[0] for row in found["over-time"].rows[:3]] == ["Month", "Oct 2023", "Nov 2023"]
    assert set(figures(found)) == {"timeline", "by-project", "by-user"}
    assert "Cost of the period unknown" in found["headlines"].text
    assert "Busy while held unknown" in found["headlines"].text
    assert "%" not in found["headlines"].text
    assert "`" not in found["commitments"].text
    assert "There are no commitments. Add them" in found["commitments"].text


def test_currencies_stay_apart(page):
    found = page(samples.two_currencies())
    assert found["rows"].rows[-1][-1] == "17,280.00 EUR 100,768.00 USD"
    assert "118,048" not in found.all("main")[0].text


def test_spread_overhead_is_explained_outside_the_total(page):
    found = page(samples.spread())
    assert not any(row[0].startswith("Overhead") for row in found["rows"].rows)
    assert ["storage", "", "4,000.00 USD"] in found["spread"].rows


def test_a_long_table_is_capped_with_a_note_and_still_adds_up(page):
    count = MOST_ROWS + 50
    sample = samples.sample(
        [samples.row(hours, price="1", user=f"u{hours}") for hours in range(1, count + 1)]
    )
    section = page(sample, ["user"])["rows"]
    _, *rows, total = section.rows
    assert (len(rows), rows[-1]) == (MOST_ROWS + 1, ["50 more rows", "1,275.0", "1,275.00 USD"])
    assert f"{sum(float(row[1].replace(',', '')) for row in rows):,.1f}" == total[1]
    assert "the 1,000 largest of 1,050 rows" in section.text


def test_reports_without_hours_say_why_and_carry_no_script(page):
    untracked, empty = page(samples.untracked()), page(samples.empty())
    assert untracked["headlines"].text == "Used unknown The source does not track GPUs."
    assert "no hours in this period" in empty["headlines"].text
    assert untracked.all("script") == empty.all("script") == []


def test_virtual_gpus_are_labelled(page):
    found = page(samples.live().but(virtual=True))
    assert found.all("h1")[0].text == "Virtual GPU usage"
    assert "these are virtual GPUs" in found["warnings"].text


def test_the_page_may_run_its_own_scripts_and_fetch_nothing(page):
    found = page(samples.live())
    [policy] = [one.attributes["content"] for one in found.all("meta") if "http-equiv" in one.attributes]
    scripts = [one.children[0] for one in found.all("script") if "type" not in one.attributes]
    hashes = {
        f"'sha256-{base64.b64encode(hashlib.sha256(one.encode()).digest()).decode()}'" for one in scripts
    }
    rules = {name: set(sources) for name, *sources in map(str.split, policy.split(";"))}
    assert (rules.pop("default-src"), rules.pop("script-src")) == ({"'none'"}, hashes)
    assert set().union(*rules.values()) <= {"'none'", "'unsafe-inline'", "data:"}
    assert "plotly.js v" in scripts[0][:100]
    assert not any(re.search("<!--|</script", one, re.IGNORECASE) for one in scripts)
    assert {
        one.attributes[key] for one in found.walk() for key in ("src", "href") if key in one.attributes
    } == {"data:,"}


@pytest.mark.parametrize("name", samples.HOSTILE)
def test_names_stay_text(page, name):
    found, text = page(samples.only(name)), visible(name)
    assert found["rows"].rows[1][0] == found["charges-by-team"].rows[1][0] == text
    assert found["warnings"].all("li")[0].text == text
    assert found["commitments"].text.count(text) == 6
    assert (len(found.all("script")), found.all("img", "a", "b", "r")) == (3, [])
    chart = figures(found)["by-team"]
    label, hover = chart["layout"]["yaxis"]["ticktext"][0], chart["data"][0]["hovertext"][0].split("<br>")[0]
    assert not re.search("[<>%]", label + hover)
    assert html.unescape(hover) == text
    assert text.startswith(html.unescape(label).removesuffix("…"))
