import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from gpupool.domain.views.usage import GROUPINGS
from gpupool.reports.commitments import commitments_page
from gpupool.reports.usage.terminal import usage_page
from gpupool.reports.wording import visible
from tests.reports import samples
from tests.reports.screens import lines, shown


def test_a_live_pool_shows_the_whole_ledger():
    found = lines(usage_page(samples.live()(["team"])))
    assert found[0] == "46,080.0 GPU-hours, 1 Sep 2026 to 30 Sep 2026 (Europe/Oslo)"
    assert set(found) >= {
        "used 30,000.0 65.1% held by a run",
        "idle 6,300.0 21.0% held, and measured doing nothing",
        "borrowed 6,000.0 20.0% beyond the team's quota",
        "lost to faults 150.0 0.5% unsaved when a node failed",
        "research 26,000.0 0.0 4,500.0 5,200.0 54,600.00 USD",
        "(overhead: free) 10,000.0 21,000.00 USD",
        "(overhead: storage) 4,000.00 USD",
        "(total) 46,080.0 100,768.00 USD",
        "h100-2026 64 68.2% 29,400.00 USD in 27 days in 88 days",
        "Energy: 16,000 kWh as far as measured, 15,000 of them in runs.",
    }
    assert found[-1].startswith("Closed: 2026-09.")


def test_spread_overhead_is_listed_after_the_total_and_not_in_it():
    found = lines(usage_page(samples.spread()(["team"])))
    assert found.index("(total) 31,760.0 100,768.00 USD") < found.index("storage 4,000.00 USD")
    assert not any("(overhead" in line for line in found)


def test_each_currency_has_its_own_total():
    found = lines(usage_page(samples.two_currencies()(["pool"])))
    assert found[found.index("(total) 57,600.0 17,280.00 EUR") + 1] == "100,768.00 USD"
    assert "paris 8,000.0 0.0 unknown unknown 12,000.00 EUR" in found
    assert "not recorded 8,000.0 21.1% whether within quota is unknown" in found


def test_job_files_say_once_what_they_cannot_know():
    text = shown(usage_page(samples.job_files()(["user"])), 200)
    assert text.endswith(
        "Unknown: unused hours, busy against idle, own against borrowed, lost work, energy, cost.\n"
    )
    assert not re.search("100.0%|COST|IDLE", text)


def test_a_source_without_gpus_reads_unknown():
    assert shown(usage_page(samples.untracked()(["user"]))).startswith("GPU-hours unknown, ")


def test_virtual_gpus_are_labelled():
    report = samples.live().but(virtual=True)(["team"])
    assert "virtual GPU-hours" in lines(usage_page(report))[0]
    assert "virtual GPU-hours" in shown(commitments_page(report))


@pytest.mark.parametrize("by", [[], ["team"], ["project", "team", "user"], GROUPINGS], ids=len)
@pytest.mark.parametrize("sample", samples.SAMPLES)
def test_at_80_columns_no_name_or_cost_is_cut(sample, by):
    report = sample()(by)
    text = shown(usage_page(report))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "…" not in text
    for row in report.rows:
        cost = "" if row.cost is None else f".* {row.cost:,.2f} {row.currency}"
        assert re.search(rf" {row.gpu_hours:,.1f}{cost}$", text, re.MULTILINE)


def test_a_name_longer_than_the_terminal_is_folded():
    sample = samples.sample([samples.row(5, project="q" * 500)])
    assert shown(usage_page(sample(["project"]))).count("q") == 500


@pytest.mark.parametrize("name", samples.HOSTILE)
def test_names_stay_text(name):
    report = samples.only(name)(["project"])
    usage, commitments = (shown(page(report), 1000) for page in (usage_page, commitments_page))
    assert f"\n{visible(name)}  " in usage
    assert commitments.count(visible(name)) == 6
    assert (usage + commitments).replace("\n", "").isprintable()


def test_commitments_show_terms_use_and_dates():
    assert set(lines(commitments_page(samples.two_currencies()([])))) >= {
        "h100-2026 (research) active",
        "price 2.10 USD a GPU-hour",
        "exchangeable no",
        "notice by 1 Nov 2026, in 27 days",
        "ends 1 Jan 2027, in 88 days",
        "used 68.2%: 30,000.0 of 44,000.0 observed GPU-hours",
        "unused cost 29,400.00 USD",
        "notice by 15 Sep 2026, passed 20 days ago",
        "region not stated",
        "price 3.125 USD a GPU-hour",
        "use none of its hours is in this period",
    }


def test_a_commitment_that_was_never_observed_is_not_called_free_of_waste():
    unseen = samples.commitment("h100", 64, "2", samples.hours(unknown=46080))
    report = replace(samples.live()([]), commitments=[unseen])
    assert "h100 64 unknown unknown in 27 days in 88 days" in lines(usage_page(report))
    assert "unused" not in shown(commitments_page(report))


def test_without_commitments_the_page_says_what_to_do():
    assert "`commitments:` in pool.yaml" in shown(commitments_page(samples.empty()([])), 200)
