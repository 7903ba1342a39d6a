import pytest

from tests.readers.reading import HEADER, gpu_hours, rows, sacct, warns

RUNNING = {"State": "RUNNING", "End": "Unknown", "Elapsed": "01:00:00"}
AGAIN = {"Submit": "2026-03-02T12:00:00", "Start": "2026-03-02T13:00:00", "End": "2026-03-02T15:00:00"}
WITH_CLUSTER = f"Cluster|{HEADER}"


@pytest.mark.parametrize(
    ("exports", "hours"),
    [
        pytest.param([sacct({}), sacct({})], 8, id="the same file twice"),
        pytest.param([sacct({}) + sacct({}, {"JobID": "2"})], 16, id="joined into one file"),
        pytest.param([sacct(RUNNING), sacct({})], 8, id="finished wins"),
        pytest.param(
            [sacct({}), sacct(RUNNING | {"Elapsed": "09:00:00"})], 8, id="even over a longer record"
        ),
        pytest.param(
            [sacct(RUNNING), sacct(RUNNING | {"Elapsed": "03:00:00"})], 12, id="the later of two running"
        ),
        pytest.param([sacct({"State": "PREEMPTED"}, AGAIN), sacct(AGAIN)], 16, id="requeued runs"),
        pytest.param([sacct({"User": "ana"}), sacct({"User": "ben"})], 16, id="one id, two users"),
        pytest.param([sacct({"Cluster": one}, header=WITH_CLUSTER) for one in "xy"], 16, id="two clusters"),
        pytest.param([sacct({"Cluster": "x"}, header=WITH_CLUSTER), sacct({})], 8, id="one names no cluster"),
        pytest.param([sacct({}), sacct({"Start": "1772445600", "End": "1772452800"})], 8, id="ISO and epoch"),
        pytest.param([sacct({"AllocTRES": "gres/gpu:a=2,gres/gpu:b=2"})] * 2, 8, id="two types"),
        pytest.param([sacct({"AllocTRES": "gres/gpu:a=2,gres/gpu=4"})] * 2, 8, id="partly typed"),
        pytest.param(
            [sacct({}), sacct({"Start": "2026-03-02T11:00:00", "End": "2026-03-02T14:00:00"})],
            16,
            id="--truncate",
        ),
        pytest.param(
            [
                sacct({"JobID": "4_1", "JobIDRaw": "9"}, header=f"JobIDRaw|{HEADER}"),
                sacct({"JobIDRaw": "9"}, header=HEADER.replace("JobID", "JobIDRaw")),
            ],
            8,
            id="both ids and the raw one",
        ),
    ],
)
def test_each_run_counts_once(folder, exports, hours):
    assert gpu_hours(folder.read(*exports)) == hours
    assert gpu_hours(folder.read(*reversed(exports), labels=())) == hours


def test_duplicates_are_counted_and_a_finished_job_is_not_called_running(folder):
    files = folder.read(sacct(RUNNING), sacct({}))
    assert [warning.split("/")[-1] for warning in files.warnings] == [
        "a.txt:2: skipped 1 run that another row also has"
    ]


def test_a_run_that_began_in_a_repeated_hour_is_still_one_run(folder):
    began = {"Submit": "2026-10-25T00:00:00", "Start": "2026-10-25T02:30:00"}
    ended = began | {"End": "2026-10-25T04:30:00"}
    assert gpu_hours(folder.read(sacct(began | RUNNING), sacct(ended), zone="Europe/Oslo")) == 8


@pytest.mark.parametrize("start", ["2026-03-02T10:00:00", "2026-03-02T12:00:00"])
def test_the_parts_of_a_resized_job_follow_each_other(folder, start):
    smaller = AGAIN | {"Start": start, "AllocTRES": "gres/gpu=2"}
    assert gpu_hours(folder.read(sacct({"State": "RESIZING"}, smaller))) == 8 + 6


def test_only_rows_with_an_id_can_be_duplicates(folder):
    row = "2026-03-02 10:00,3600,1\n"
    assert gpu_hours(folder.read(f"start,duration,gpus\n{row}{row}", f"start,duration,gpus\n{row}")) == 3
    table = f"id,start,duration,gpus\n7,{row},{row},{row}"
    assert gpu_hours(folder.read(table, table.replace("7,", "7.0,"))) == 5


@pytest.mark.parametrize(
    ("tables", "hours"),
    [
        pytest.param(["end\n{0}1772452800\n", "end\n{0}1772449200\n"], 3, id="two ends are two jobs"),
        pytest.param(["end,duration\n{0},3600\n", "end\n{0}1772452800\n"], 2, id="no end yet"),
        pytest.param(["duration,state\n{0}3600,Running\n", "duration\n{0}7200\n"], 2, id="running by state"),
        pytest.param(["duration,node\n{0}3600,n1\n{0}3600,n2\n"] * 2, 2, id="a row for each node"),
    ],
)
def test_rows_of_tables_with_one_id_and_start(folder, tables, hours):
    contents = ["id,gpus,start," + one.format("7,1,1772445600,") for one in tables]
    files = folder.read(*contents)
    assert gpu_hours(files) == gpu_hours(folder.read(*reversed(contents))) == hours
    assert warns(files, "but another end") == (hours == 3)


def test_exports_in_two_time_zones_are_noticed(folder):
    exports = sacct({}), sacct({"Submit": "1772438400", "Start": "1772442000", "End": "1772449200"})
    assert warns(folder.read(*exports), "a.txt:2: another file has 1 run of this one, shifted")
    files = folder.read(*exports, zone="Europe/Oslo")
    assert (gpu_hours(files), warns(files, "shifted")) == (8, False)
    assert not warns(folder.read(sacct({"State": "PREEMPTED"}, AGAIN), sacct(AGAIN)), "shifted")


def test_of_two_records_the_one_with_more_labels_is_kept(folder):
    bare = "id,gpus,start,end\n1,4,2026-03-02T10:00:00,2026-03-02T12:00:00\n"
    assert gpu_hours(folder.read(bare, sacct({})), by="project") == {"llm": 8}


def test_the_order_of_files_changes_no_run(folder):
    first = sacct({"Cluster": "x"} | RUNNING, {"Cluster": "x", "JobID": "2"}, header=WITH_CLUSTER)
    second = sacct({"Cluster": "x"}, {"Cluster": "x", "JobID": "3"}, header=WITH_CLUSTER)
    assert rows(folder.read(first, second)) == rows(folder.read(second, first))


def test_an_export_without_duplicates_is_noticed(folder):
    neighbour = {"JobID": "2", "End": "2026-03-02T11:00:00", "Elapsed": "01:00:00"}
    assert warns(folder.read(sacct(AGAIN, neighbour)), "a.txt:2: the earlier runs of at least 1 job")
    assert not folder.read(sacct({"State": "PREEMPTED"}, AGAIN, neighbour)).warnings


def test_array_tasks_and_runs_before_the_period_raise_no_suspicion(folder):
    task = {"JobID": "2_1", "End": "2026-03-02T11:00:00"}
    assert not folder.read(sacct(AGAIN, task)).warnings
    assert not folder.read(sacct(AGAIN, {"JobID": "2", "End": "2026-03-02T16:00:00"})).warnings
