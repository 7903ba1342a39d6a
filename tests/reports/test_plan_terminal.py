from dataclasses import replace

import pytest
from rich.cells import cell_len

from gpupool.reports.plan.terminal import plan_page
from gpupool.reports.wording import visible
from tests.reports import plan_samples as plans
from tests.reports.samples import HOSTILE
from tests.reports.screens import lines, shown


def test_a_full_plan_begins_with_the_answer_and_has_every_table():
    found = lines(plan_page(plans.full()))
    assert found[0].startswith("One shared pool needs 272 H100 GPUs, against 344")
    assert set(found) >= {
        "By peak: nothing ever waits 340 278 62",
        "headroom over mean use 97 35",
        "enough 99.9% of the time 331 270",
        "By replay: the target is met 320 264 56",
        "Spares for faults 24 8 16",
        "Needed: by replay, in nodes of 8 344 272 72",
        "product 0 s 12.5 min unknown 30 min 11.1 h 12,040 yes",
        "chat 99.8% 99.1% 40 8",
        "Today 384 6,727,680 USD +1,962,240 USD",
        "Renew 272 of its 384 GPUs.",
        "research 54,432 81 110 120 112",
        "research llm 54,432 33.3%",
        "GPUs down 1,288 GPU-hours",
        "Work lost unknown",
        "chat.csv (requests, 7 days): repeated 4 times",
    }
    text = " ".join(found)
    assert "256 H100 GPUs misses the target: research would wait too long" in text
    assert "cheapest to commit to 240 GPUs" in text
    assert "real need may be higher" not in text


def test_a_plan_by_peak_leaves_out_the_rest_and_says_how_to_learn_of_faults():
    text = shown(plan_page(plans.minimal()))
    assert "Lost to faults  unknown" in text
    assert "sacctmgr -P show event" in text
    assert not any(word in text.lower() for word in ("replay", "team", "service", "cost", "spare"))


def test_long_tables_are_cut_but_no_team_that_is_worse_off():
    report = plans.crowded()
    assert {"32 more 1,741,824 80.0%", "Total, as recorded 2,177,280 100.0%"} <= set(lines(plan_page(report)))
    teams = [replace(team, worse_off_than="today") for team in report.gpu_types["H100"].teams]
    found = lines(plan_page(plans.changed(report, teams=teams)))
    assert sum(line.endswith(" yes") for line in found) == 40


@pytest.mark.parametrize("sample", plans.SAMPLES)
def test_it_fits_80_columns(sample):
    assert max(map(cell_len, shown(plan_page(sample())).splitlines())) <= 80


def test_long_names_do_not_cut_figures():
    found = lines(plan_page(plans.full(["a" * 70, "b" * 70])))
    assert max(map(len, found)) <= 80
    assert any(line.endswith("0 s 12.5 min unknown yes") for line in found)


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    text = shown(plan_page(plans.full(["plain", name], name)), 400)
    assert text.count(visible(name)) == 13
    assert text.replace("\n", "").isprintable()
