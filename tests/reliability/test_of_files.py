"""Files of faults, from the command's options to its JSON. The figures are worked out in the comments."""

import pytest

from gpupool.domain.errors import InvalidInput, Unavailable
from tests.support.needs import shared_data

HEADER = "node,start,end,cause\n"
# 100 hours. n1 is down for 12 of them, n2 for 2 + 2, and n3 for the last 24.
FAULTS = f"""{HEADER}\
n1,2026-03-01 00:00,2026-03-01 10:00,xid-79
n1,2026-03-01 06:00,2026-03-01 12:00,nvlink
n2,2026-03-03 00:00,2026-03-03 02:00,xid-79
n3,2026-03-04 04:00,,ecc
n2,2026-03-05 02:00,2026-03-05 04:00,
"""
FIVE = "faults", "mtbf_hours", "mtbf_gpu_hours", "mttr_hours", "availability"


def five(report):
    return [report[key] for key in FIVE]


def rows(report, table, *keys):
    return [tuple(row[key] for key in keys) for row in report[table]]


def warns(report, words):
    return any(words in warning for warning in report["warnings"])


def test_the_infinitehbd_trace_gives_its_independent_figures(command):
    report = command.json(shared_data("faults/infinitehbd/fault_trace.json"), "--nodes", 400)
    assert report["faults"] == 584
    assert report["mtbf_hours"] == pytest.approx(14.34, abs=0.005)
    assert report["mtbf_gpu_hours"] == pytest.approx(3200 * report["mtbf_hours"])
    assert (report["mttr_hours"], report["median_repair_hours"]) == pytest.approx((132.8, 20.4), abs=0.05)
    assert report["availability"] == pytest.approx(0.9769, abs=0.00005)


def test_the_events_of_a_real_slurm(command):
    """Two nodes of 8 GPUs, out for 7 s and 4 s of 30."""
    report = command.json(shared_data("slurm/lab-22.05/sacctmgr-events.txt"), "--nodes", 4)
    assert five(report) == pytest.approx([2, 15 / 3600, 32 * 15 / 3600, 5.5 / 3600, 1 - 11 / 120])


def test_overlapping_faults_both_count_and_their_time_once(command):
    report = command.json(FAULTS, "--nodes", 10, "--price", 2)
    assert five(report) == pytest.approx([5, 100 / 5, 80 * 100 / 5, (10 + 6 + 2 + 2) / 4, 1 - 40 / 1000])
    assert rows(report, "causes", "cause", "outages", "mttr_hours", "down_gpu_hours", "cost") == [
        ("ecc", 1, None, 24 * 8, {"USD": 384}),
        ("xid-79", 2, 6, 12 * 8, {"USD": 192}),
        (None, 1, 2, 2 * 8, {"USD": 32}),
        ("nvlink", 1, 6, 2 * 8, {"USD": 32}),
    ]
    assert rows(report, "worst_nodes", "node", "faults", "down_hours", "is_down_at_end") == [
        ("n1", 2, 12, False),
        ("n2", 2, 4, False),
        ("n3", 1, 24, True),
    ]
    assert (report["repairs"], report["open_at_end"], report["lost"]["cost"]) == (4, 1, {"USD": 640})


def test_a_list_cannot_tell_of_jobs_or_stages(command):
    report = command.json(FAULTS, "--nodes", 10)
    assert [report["goodput"], report["planned"], report["lost"]["redone_gpu_hours"]] == [None] * 3
    assert (report["stages"], report["lost"]["cost"]) == ([], {})
    assert warns(report, "cost is unknown")
    assert warns(report, "--price")


def test_a_first_fault_that_never_ends_counts(command):
    report = command.json(f"{HEADER}a,2026-03-01,,x\nb,2026-03-02,2026-03-03,y\n", "--nodes", 2)
    assert five(report) == [2, 24, 16 * 24, 24, 1 - (48 + 24) / 96]


def test_a_node_that_slurm_lost_long_ago_does_not_stretch_the_period(command):
    events = """NodeName|TimeStart|TimeEnd|State|Reason|TRES
old|2025-01-01T00:00:00|Unknown|DOWN*|Not responding|gres/gpu=4
n1|2026-03-01T00:00:00|2026-03-01T04:00:00|DRAIN|xid 79|gres/gpu=4
n1|2026-03-01T04:00:00|2026-03-01T10:00:00|DOWN|xid 79|gres/gpu=4
"""
    report = command.json(events, "--nodes", 4)
    assert five(report) == [1, 10, 160, 10, 1 - 20 / 40]
    assert report["open_at_start"] == 1


def test_maintenance_in_a_table_counts_with_a_warning(command):
    report = command.json(f"{FAULTS}n4,2026-03-02,2026-03-03,Planned maintenance\n")
    assert report["faults"] == 6
    assert warns(report, ":7: maintenance is the cause in 1 row")


def test_without_faults_the_means_are_unknown(command):
    assert five(command.json(HEADER, "--nodes", 4)) == [None] * 5
    assert five(command.json(HEADER, "--nodes", 4, "--month", "2026-03")) == [0, None, None, None, 1]
    quiet = command.json(FAULTS, "--nodes", 4, "--from", "2026-03-02", "--to", "2026-03-03")
    assert (five(quiet), quiet["checkpoints"]) == ([0, None, None, None, 1], [])


def test_without_nodes_what_needs_them_is_unknown(command):
    report = command.json(FAULTS)
    assert (five(report), report["checkpoints"]) == ([5, 20, None, 5, None], [])
    assert warns(report, "--nodes says how many")


def test_nodes_that_never_failed_have_the_commonest_size(command):
    table = "node,start,end,cause,gpus\n" + "".join(
        f"{node},2026-03-01 00:00,2026-03-01 06:00,x,{gpus}\n"
        for node, gpus in zip("abc", "442", strict=True)
    )
    assert command.json(table, "--nodes", 5)["gpus"] == 10 + 2 * 4
    assert command.json(table, "--nodes", 5, "--node-gpus", 8)["gpus"] == 10 + 2 * 8


@pytest.mark.parametrize("cut", ["2026-03-01 06:00", "2026-03-01 11:00", "2026-03-03", "2026-03-05"])
def test_the_parts_of_a_period_sum_to_the_whole(command, cut):
    parts = [command.json(FAULTS, "--nodes", 10, option, cut) for option in ("--to", "--from")]
    sums = [sum(part[key] for part in parts) for key in ("faults", "watched_hours", "down_node_hours")]
    assert sums == [5, 100, 40]


def test_a_fault_belongs_to_the_period_in_which_it_began(command):
    """n1's first fault adds its last 5 hours. Its second is repaired in 6, of which 1 is past the end."""
    report = command.json(FAULTS, "--nodes", 3, "--from", "2026-03-01 05:00", "--to", "2026-03-01 11:00")
    assert five(report) == pytest.approx([1, 6, 24 * 6, 6, 1 - 6 / 18])
    assert (report["open_at_start"], report["open_at_end"]) == (1, 1)


def test_a_month_has_its_zones_hours_and_says_what_it_assumed(command):
    report = command.json(FAULTS, "--nodes", 10, "--month", "2026-03", "--timezone", "Europe/Oslo")
    assert (report["watched_hours"], report["down_node_hours"]) == (743, 12 + 4 + (743 - 76))
    assert warns(report, "were taken to have no other faults")
    assert five(command.json(FAULTS, "--nodes", 10, "--month", "2026-05")) == [None] * 5


def test_a_trace_without_dates_counts_from_its_beginning(command):
    trace = "node,start_days,end_days\na,1,2\nb,8,10\n"
    assert five(command.json(trace, "--nodes", 2)) == pytest.approx([2, 120, 1920, 36, 1 - 3 / 20])
    assert five(command.json(trace, "--nodes", 2, "--from", "5d")) == pytest.approx(
        [1, 120, 1920, 48, 1 - 2 / 10]
    )


def test_files_that_overlap_count_once_and_the_time_between_files_not_at_all(command):
    later = f"{HEADER}n9,2026-06-01 00:00,2026-06-01 20:00,fan\n"
    report = command.json(FAULTS, FAULTS, later, "--nodes", 10)
    assert (report["faults"], report["watched_hours"]) == (6, 120)
    assert warns(report, "between the files")


def test_currencies_are_never_summed(command):
    """Half of the fleet is in euros, a quarter in dollars, and a quarter has no price."""
    policy = """kind: pool
commitments:
  a: {gpus: 40, start: 2026-01-01, end: 2027-01-01, price_per_gpu_hour: 2, currency: EUR}
  b: {gpus: 20, start: 2026-01-01, end: 2027-01-01, price_per_gpu_hour: 3, currency: USD}
"""
    lost = command.json(FAULTS, "--nodes", 10, "-f", policy)["lost"]
    assert (lost["cost"], lost["unpriced_gpu_hours"]) == ({"EUR": 160 * 2, "USD": 80 * 3}, 80)


def test_the_causes_costs_add_up_to_the_cent(command):
    table = HEADER + "".join(f"{one},2026-03-01 00:00,2026-03-01 00:20,{one}\n" for one in "abc")
    report = command.json(table, "--node-gpus", 1, "--price", 1)
    assert sorted(one["cost"]["USD"] for one in report["causes"]) == [0.33, 0.33, 0.34]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([FAULTS, "--nodes", 2], "--nodes is 2, but 3 different nodes have faults"),
        ([FAULTS, "--from", "2026-03-03", "--to", "2026-03-02"], "ends .* before it starts"),
        ([FAULTS, "--month", "2026-03", "--to", "2026-03-02"], "either a month"),
        ([FAULTS, "--currency", "EUR"], "--currency goes with --price"),
        ([FAULTS, "--job-gpus", "1,024"], "not a job's size"),
        ([FAULTS, "--checkpoint-time", "0s"], "more than no time"),
        ([FAULTS, "--restart-time", "soon"], "the time of a restart: 'soon'"),
        ([FAULTS, "node,start_days,end_days\na,1,2\n"], "some of these files have dates"),
        (["node,start_days,end_days\na,1,2\n", "--month", "2026-03"], "these faults have no dates"),
        ([f"{HEADER}a,2026-03-02,2026-03-01,x\n"], ":2: .* before the fault's start"),
        (["user,gpus\nana,8\n"], "no table of faults"),
        (["--price", 2], "go with files of faults"),
    ],
)
def test_bad_input_is_refused_with_its_cause(command, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        command.run(*arguments)


def test_with_no_pool_it_points_to_files(command):
    with pytest.raises(Unavailable, match="name the files"):
        command.run()
