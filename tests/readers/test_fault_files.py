import json
from zoneinfo import ZoneInfo

import pytest

from gpupool.domain.units import DAY_MS, HOUR_MS
from gpupool.readers.fault_files import read_fault_files
from gpupool.readers.options import ReadOptions
from tests.readers.reading import Folder, warns

GPU_NODE = "cpu=32,gres/gpu:h100=8,gres/gpu=8"
EVENTS = [
    ("NodeName", "TimeStart", "TimeEnd", "State", "Reason", "User", "TRES"),
    ("", "2025-01-01T00:00:00", "Unknown", "", "Cluster Registered TRES", "", "cpu=96,gres/gpu=24,node=4"),
    ("n0", "2025-06-01T00:00:00", "Unknown", "DOWN*", "Not responding", "slurm(64030)", GPU_NODE),
    ("n1", "2026-03-02T10:00:00", "2026-03-02T12:00:00", "DRAIN", '"xid" 79 | bus', "root(0)", GPU_NODE),
    ("n2", "2026-03-02T10:00:00", "2026-03-02T11:00:00", "IDLE~", "", "slurm(64030)", GPU_NODE),
    ("n2", "2026-03-02T11:00:00", "2026-03-02T12:00:00", "DOWN~", "Powered down", "slurm(64030)", GPU_NODE),
    ("n3", "2026-03-02T10:00:00", "Unknown", "FUTURE", "", "slurm(64030)", GPU_NODE),
    ("c1", "2026-03-02T10:00:00", "2026-03-02T11:00:00", "DOWN", "disk", "root(0)", "cpu=64"),
]


@pytest.fixture
def faulty(tmp_path):
    return Folder(
        tmp_path, lambda paths, **more: read_fault_files(paths, ReadOptions(ZoneInfo("UTC"), **more))
    )


def hours(files):
    rows = files.faults.select("node", "start_ms", "end_ms").rows()
    return [
        (node, None if end_ms is None else (end_ms - start_ms) / HOUR_MS) for node, start_ms, end_ms in rows
    ]


def parsable(rows, end=""):
    return "".join("|".join(row) + end + "\n" for row in rows)


def fixed_width(rows, widths=(15, 19, 19, 6, 30, 12, 40)):
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    cut = [
        [c.rjust(w) if len(c) <= w else c[: w - 1] + "+" for c, w in zip(r, widths, strict=True)]
        for r in ruled
    ]
    return "".join(" ".join(row) + " \n" for row in cut)


@pytest.mark.parametrize(
    "table",
    [
        "node,start,end\nn1,2026-03-02 10:00,2026-03-02 12:00\nn2,2026-03-03 10:00,\n",
        "Host;Down at;Downtime (h)\nn1;2026-03-02 10:00;2\nn2;2026-03-03 10:00;\n",
        "node,start_hours,duration\nn1,10,2\nn2,34,\n",
    ],
)
def test_tables_of_faults(faulty, table):
    files = faulty.read(table)
    assert (hours(files), files.warnings) == ([("n1", 2), ("n2", None)], [])


@pytest.mark.parametrize("export", [parsable(EVENTS), parsable(EVENTS, "|"), fixed_width(EVENTS)])
def test_slurm_events(faulty, export):
    files = faulty.read(export)
    assert hours(files) == [("n0", None), ("n1", 2)]
    assert files.faults.select("gpus", "cause").rows() == [(8, "Not responding"), (8, '"xid" 79 | bus')]
    assert files.spans[0].end_ms - files.spans[0].start_ms == 2 * HOUR_MS
    for words in (
        "drain for maintenance",
        "3 rows of nodes that were powered down",
        "1 row of nodes without GPUs",
    ):
        assert warns(files, words)


@pytest.mark.parametrize(
    "export", [parsable(row[:-1] for row in EVENTS), fixed_width(EVENTS, (15, 19, 19, 6, 30, 10, 12))]
)
def test_slurm_events_that_do_not_show_gpus(faulty, export):
    files = faulty.read(export)
    assert (files.faults["gpus"].to_list(), warns(files, "does not show GPUs")) == ([None] * 3, True)


def test_a_cluster_without_faults(faulty):
    files = faulty.read(parsable(EVENTS[:2]))
    assert (hours(files), files.spans, warns(files, "it has no faults")) == ([], [None], True)


def test_overlapping_exports_count_a_fault_once(faulty):
    earlier = [EVENTS[0], (*EVENTS[3][:2], "Unknown", "DRAIN", "look at it", *EVENTS[3][5:]), EVENTS[2]]
    assert hours(faulty.read(parsable(earlier), parsable(EVENTS))) == [("n0", None), ("n1", 2)]


def test_events_pair_by_node_and_cause(faulty):
    events = [(0.5, "start", "GPU"), (1, "start", "NIC"), (1.25, "end", "NIC"), (3, "end", "GPU")]
    trace = [
        {
            "node_id": "a",
            "event_time": at,
            "event_type": f"fault_{what}",
            "fault_type": {"L": "HW", "C": part},
        }
        for at, what, part in reversed(events)
    ]
    files = faulty.read(json.dumps(trace))
    assert (hours(files), files.faults["cause"].to_list()) == ([("a", 60), ("a", 6)], ["HW: GPU", "HW: NIC"])
    assert (files.spans, warns(files, "read as days")) == ([(0, 3 * DAY_MS)], True)


@pytest.mark.parametrize(
    ("events", "expected", "words"),
    [
        ("1,down,gpu 2,down,nic 4,up,replaced", [3, 2], None),
        ("1,down, 2,down, 3,up, 5,up,", [2, 3], None),
        ("1,down, 2,down, 2,up, 5,up,", [1, 3], None),
        ("1,up, 1,down,", [0], None),
        ("1,down,GPU. 2,down,nic 3,up,gpu 5,up,NIC", [2, 3], None),
        ("1,down,gpu 2,down,nic 3,up,swapped 5,up,nic", [2, 3], None),
        ("1,down,gpu 2,up,swapped 3,down,gpu 7,up,gpu", [1, 4], None),
        ("1,DOWN, 2,up, 3,down,", [1, None], ":4: found no end for the start in 1 row"),
        ("1,down,gpu 2,down,gpu 4,up,gpu", [3], ":3: skipped 1 row starting a fault that was going on"),
        ("1,up, 2,down, 3,up,", [1], ":2: skipped 1 row ending a fault whose start is not there"),
    ],
)
def test_untidy_events(faulty, events, expected, words):
    files = faulty.read("node,time_h,event,cause\n" + "".join(f"n,{one}\n" for one in events.split()))
    assert [length for _, length in hours(files)] == expected
    assert warns(files, words) if words else not files.warnings


def test_a_log_of_states(faulty):
    states = "".join(
        f"2026-03-02 1{hour}:00,n,{one}\n" for hour, one in enumerate(["up", "down", "down", "up", "up"])
    )
    assert hours(faulty.read(f"time,node,status\n{states}")) == [("n", 2)]


def test_a_fault_may_end_in_a_later_file(faulty):
    assert hours(faulty.read("node,time_h,event\nn,1,start\n", "node,time_h,event\nn,4,end\n")) == [("n", 3)]


@pytest.mark.parametrize(
    ("times", "unit", "expected"),
    [
        ("10,12", "h", 2),
        ("700000,707200", None, 2),
        ("1772445600,1772452800", "d", 2),
        ("46083,46083.5", None, 12),
    ],
)
def test_the_unit_of_bare_times(faulty, times, unit, expected):
    assert hours(faulty.read(f"node,start,end\nn,{times}\n", time_unit=unit)) == [("n", expected)]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("node,start,end\nn,10,12\n", "a.txt:2: start is '10', which is ambiguous: it may count seconds"),
        ("node,start,end\nn,2026-03-03,2026-03-02\n", "a.txt:2: end is '2026-03-02', which is before"),
        ("node,start,end\n,2026-03-02,2026-03-03\n", "a.txt:2: node is empty"),
        ("node,start,end\nn,,2026-03-03\n", "a.txt:2: start is empty"),
        ("node,time,event\nn,2026-03-02,wobble\n", "a.txt:2: event is 'wobble', which neither starts"),
        ("time,gpus\n0,1\n", "a.txt:1: it is no table of faults"),
    ],
)
def test_refusals(faulty, table, words):
    assert faulty.refusal(table).startswith(words)


@pytest.mark.parametrize(
    "header", ["node,start,end,gpus_held", "node,start,end,job_id", "node,start,end,user"]
)
def test_jobs_without_a_known_column_of_gpus_are_no_faults(history, header):
    assert "no column holds the number of GPUs" in history.refusal(f"{header}\nn,2026-03-02,2026-03-03,8\n")


@pytest.mark.parametrize(
    ("more", "kind", "is_doubtful"),
    [("gpus,x", "jobs", False), ("gpus,cause", "faults", True), ("x,y", "faults", True)],
)
def test_a_table_that_could_be_either_says_how_it_was_read(history, more, kind, is_doubtful):
    evidence = history.read(f"node,start,end,{more}\nn,2026-03-02,2026-03-03,8,fan\n")
    assert (evidence.sources[0].kind, warns(evidence, "read as faults")) == (kind, is_doubtful)


def test_usage_says_which_command_reads_faults(folder):
    assert "a table of faults, which `gpupool plan` reads" in folder.refusal(parsable(EVENTS))
