"""What a terminal shows."""

import gzip

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.ledger.export import FORMAT
from gpupool.reports.reliability.answer import share
from gpupool.reports.reliability.terminal import reliability_page
from tests.ledger.builders import books_of, contract
from tests.reliability.records import hundred_hours, life, reliability_of
from tests.reports.screens import lines, shown


def page_of(*shelf, width=110):
    return lines(reliability_page(reliability_of(*shelf)), width)


def test_the_answer_comes_first():
    assert page_of(hundred_hours())[:3] == [
        "2 faults in 100 h, one every 50 h. A repair took 8 h on average. Availability was 92.00%.",
        "Faults cost 68 GPU-hours (132.00 EUR and 48.00 USD), 16 of them as work done again.",
        "Planned outages, which are no faults, took 32 GPU-hours (96.00 EUR).",
    ]


def test_each_table_has_its_figures():
    assert {
        "MTBF 50 h between faults, or 100 node-hours, or 400 GPU-hours",
        "replace 1 6 h 3 h 37.5%",
        "xid-79 1 4 h 16.00 16.00 24.00 EUR + 48.00 USD",
        "maintenance 1 5 h 20.00 12.00 96.00 EUR",
        "b ecc 1 12 h",
        "llm/tune user 60.00% 40.00 16.00 0.00 12.00 4.00",
        "8 2 50 h 2.8 h 94.3%",
    } <= set(page_of(hundred_hours()))


def test_it_fits_80_columns_and_keeps_each_jobs_whole_loss():
    page = reliability_page(reliability_of(hundred_hours()))
    assert max(map(len, shown(page).splitlines())) <= 80
    assert any(line.startswith("llm/tune user 60.00% 40.00 16.00") for line in lines(page))


def test_a_cost_that_leaves_hours_out_says_so():
    books = books_of(*life("a", (9, "down", "ecc")), until_h=10, contracts=(contract("half", 2, price="1"),))
    page = page_of(books)
    assert {"Faults cost 4 GPU-hours (at least 2.00 USD).", "MTTR unknown: no fault is over"} <= set(page)


def test_no_faults_is_not_an_endless_mtbf():
    page = page_of(books_of(*life("a"), until_h=10))
    assert {"No faults in 10 h. Availability was 100%.", "MTBF unknown: there was no fault"} <= set(page)


def test_a_little_downtime_never_reads_as_none():
    assert [share(one) for one in (1, 0.99999, 1 - 1e-12)] == ["100%", "99.999%", ">99.99999%"]


def test_a_files_words_are_shown_as_text_and_warnings_go_apart(command):
    done = command.run("node,start,end,cause\n[bold]n1,2026-03-01,2026-03-02,\x1b[2Jfan\n")
    assert "[bold]n1" in done.stdout
    assert "\x1b" not in done.stdout
    assert "unknown without --nodes" in done.stdout
    assert "warning:" in done.stderr
    assert "warning:" not in done.stdout


def test_an_export_in_a_pipe_is_refused_with_the_fix(command):
    with pytest.raises(InvalidInput, match="an export, which is not read from a pipe"):
        command.run("-", stdin=gzip.compress(f'{{"format":"{FORMAT}"}}\n'.encode()))
