import math
from dataclasses import replace

import pytest

from gpupool.reports.plan import answer, phrases
from tests.reports import plan_samples as plans


@pytest.mark.parametrize(
    ("separate_gpus", "sentence"),
    [
        (350, "One shared pool needs 280 GPUs, against 350 in separate pools: 70 fewer (20.0%)."),
        (280, "Sharing saves nothing: one shared pool needs 280 GPUs, the same as separate pools."),
        (272, "Sharing needs more: one shared pool needs 280 GPUs, against 272 in separate pools."),
    ],
)
def test_the_verdict_says_plainly_whether_sharing_helps(separate_gpus, sentence):
    assert answer.verdict(plans.changed(plans.minimal(), separate_gpus=separate_gpus)) == sentence


def test_the_details_give_money_range_today_and_who_loses():
    assert answer.details(plans.full()) == [
        "The shared pool costs 4,765,440 USD a year, 1,261,440 USD less than separate pools.",
        "Allowing for how weeks differ, the likely need is 264 to 288.",
        "Today there are 384: the shared pool needs 112 fewer.",
        "Worse off: product would wait longer than in a separate pool.",
    ]


def test_what_is_unknown_is_not_claimed():
    assert answer.details(plans.minimal()) == []


def test_one_pool_has_nothing_to_combine():
    assert "nothing to combine" in answer.details(plans.minimal(["only"]))[0]


def test_a_dearer_shared_pool_costs_more():
    money = plans.money()
    swapped = {"separate_replay": "shared_replay", "shared_replay": "separate_replay"}
    options = [replace(one, option=swapped.get(one.option, one.option)) for one in money.options]
    report = plans.changed(plans.full(), money=replace(money, options=options))
    assert "6,026,880 USD a year, 1,261,440 USD more than separate pools" in answer.money_sentence(report)


def test_types_add_up_but_currencies_and_surpluses_do_not():
    report = plans.three_types()
    assert "needs 816 GPUs, against 1,032" in answer.verdict(report)
    assert answer.money_sentence(report) == (
        "The shared pool costs 4,765,440 EUR and 4,765,440 USD a year, 1,261,440 EUR and 1,261,440 USD less "
        "than separate pools. That leaves out GPUs of no stated type, whose price is unknown."
    )
    assert answer.likely_range(report) == "792 or more"
    assert "384 A100: the shared pool needs 112 fewer" in answer.against_today(report)


def test_what_ifs_are_named():
    report = plans.virtual()
    assert "272 virtual H100 GPUs, against 344 in a pool for each team" in answer.verdict(report)
    assert "no longer than they do today" in answer.basis(report)
    assert phrases.history(report) == (
        "28 days of history, 1 Sep 2026 to 28 Sep 2026, with demand at 1.5 times what was recorded"
    )


def test_waits_and_sizes_are_written_to_suit_their_size():
    waits = [phrases.wait(one) for one in (None, 0, 59.7, 750, 3600, 400_000, math.inf)]
    assert waits == ["unknown", "0 s", "1 min", "12.5 min", "1 h", "4.6 days", "never runs"]
    assert [phrases.length(one) for one in (60, 1 / 24, 1 / 720)] == ["60 days", "1 hour", "2 minutes"]
    assert phrases.length(47.6 / 86_400) == "48 seconds"
    sizes = [phrases.size(one) for one in (0, -0.01, 0.01, 2.25, 8, -8, 2859.4)]
    assert sizes == ["0", "0", "<0.1", "2.2", "8", "-8", "2,859"]
