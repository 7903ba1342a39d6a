"""What a record of sacct is billed."""

import pytest

from tests.readers.reading import HEADER, gpu_hours, sacct, warns

RUNNING = {"State": "RUNNING", "End": "Unknown"}
NO_ELAPSED = HEADER.replace("|Elapsed", "")


def test_a_record_becomes_a_run(folder):
    files = folder.read(sacct({"State": "PREEMPTED", "AllocTRES": "gres/gpu:H100=4"}))
    assert files.runs.to_dicts() == [
        {"start_ms": 1772445600000, "end_ms": 1772452800000, "gpus": 4.0, "pool": "a", "project": "llm"}
        | {"user": "ana", "workload": "train", "gpu_type": "h100", "lost_to": "eviction"}
    ]
    assert files.warnings == []


def test_only_the_labels_asked_for_are_given(folder):
    assert folder.read(sacct({}), labels=["team", "user"]).runs.columns == [
        "start_ms",
        "end_ms",
        "gpus",
        "user",
    ]


@pytest.mark.parametrize(
    "asked", ["cpu=1,gres/gpu=8", "cpu=1,gres/gpu:h100=8", "cpu=1,gres/gpu=4,node=2", "cpu=1,node=1"]
)
def test_what_was_allocated_is_billed_however_it_was_asked_for(folder, asked):
    text = sacct({"ReqTRES": asked, "AllocTRES": "cpu=32,gres/gpu=8"}, header=f"ReqTRES|{HEADER}")
    assert gpu_hours(folder.read(text)) == 16


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("gres/gpu=2", {None: 2}),
        ("gres/gpu:a100=2", {"a100": 2}),
        ("gres/gpu:a100=2,gres/gpu=2", {"a100": 2}),
        ("gres/gpu=2,gres/gpu:a100=2", {"a100": 2}),
        ("gres/gpu=2,gres/gpumem=80G,gres/gpuutil=100", {None: 2}),
        ("gres/gpu:a100=8,gres/gpu:h100=16,gres/gpu=24", {"a100": 8, "h100": 16}),
        ("gres/gpu:a100=8,gres/gpu=12", {"a100": 8, None: 4}),
        ("gres/gpu=2K", {None: 2048}),
        ("gres/gpu:rtx.6000-ada=1,gres/gpu=1", {"rtx.6000-ada": 1}),
        ("gres/gpu:1g.10gb=2,gres/gpu=2", {"1g.10gb": 2 / 7}),
        ("gres/gpu:a100=1,gres/gpu:A100_3g.40gb=1,gres/gpu=2", {"a100": 1, "a100_3g.40gb": 3 / 7}),
    ],
)
def test_each_gpu_counts_once(folder, tres, gpus):
    files = folder.read(sacct({"AllocTRES": f"billing=9,cpu=8,{tres},mem=1.50G"}))
    assert dict(files.runs.select("gpu_type", "gpus").rows()) == pytest.approx(gpus)
    assert warns(files, "MIG") == ("gb=" in tres)


@pytest.mark.parametrize("tres", ["cpu=8,mem=8G", "cpu=8,gres/gpumem=80G,gres/gpuutil=90", ""])
def test_a_cluster_that_does_not_track_gpus_is_unknown(folder, tres):
    files = folder.read(sacct({"AllocTRES": tres}))
    assert not files.tracks_gpus
    assert files.runs.is_empty()
    assert warns(files, "add gres/gpu to AccountingStorageTRES")


def test_one_file_that_tracks_gpus_is_enough_and_the_other_is_named(folder):
    files = folder.read(sacct({}), sacct({"JobID": "2", "AllocTRES": "cpu=1"}))
    assert files.tracks_gpus
    assert warns(files, "b.txt: no job has gres/gpu")


def test_an_export_without_jobs_says_so(folder):
    files = folder.read(sacct())
    assert files.runs.is_empty()
    assert warns(files, "it has no jobs")


def test_older_and_poorer_columns_stand_in_for_alloctres(folder):
    old = folder.read(sacct({"AllocGRES": "gpu:v100:2"}, header=HEADER.replace("AllocTRES", "AllocGRES")))
    assert gpu_hours(old, "gpu_type") == {"v100": 4}
    asked = folder.read(sacct({"ReqTRES": "gres/gpu=2"}, header=HEADER.replace("AllocTRES", "ReqTRES")))
    assert gpu_hours(asked) == 4
    assert warns(asked, "--exclusive")


def test_whatever_is_skipped_is_counted_by_cause(folder):
    files = folder.read(
        sacct(
            {},
            {"JobID": "1.batch", "User": ""},
            {"JobID": "1.0", "User": ""},
            {"JobID": "2", "AllocTRES": "cpu=1"},
            {"JobID": "3", "Start": "None"},
            {"JobID": "4", "End": "2026-03-02T09:59:00"},
            {"JobID": "5", "AllocTRES": "cpu=1,gres/shard=2"},
        )
    )
    assert gpu_hours(files) == 8
    for words in (
        "skipped 2 job steps",
        "skipped 2 jobs without GPUs",
        "a.txt:6: skipped 1 job with GPUs but no start",
        "a.txt:7: skipped 1 job with an end before the start",
        "a.txt:8: left out 1 job with only gres/shard",
    ):
        assert warns(files, words), words


def test_a_step_is_known_by_its_lack_of_a_user_where_its_id_does_not_say(folder):
    assert gpu_hours(folder.read(sacct({}, {"User": "", "Start": "2026-03-02T10:00:01"}))) == 8
    assert gpu_hours(folder.read(sacct({}, {"User": ""}, header=HEADER.removeprefix("JobID|")))) == 8
    assert "cannot be told from their steps" in folder.refusal(sacct({}, header="Start|End|AllocTRES"))


def test_suspended_time_is_billed(folder):
    suspended = {"Elapsed": "00:30:00", "Suspended": "01:30:00"}
    assert gpu_hours(folder.read(sacct(suspended, header=f"Suspended|{HEADER}"))) == 8
    assert gpu_hours(folder.read(sacct(suspended | RUNNING, header=f"Suspended|{HEADER}"))) == 8


@pytest.mark.parametrize("absent", ["|Start", "|End"])
def test_elapsed_stands_in_for_a_missing_time(folder, absent):
    files = folder.read(sacct({}, header=HEADER.replace(absent, "")))
    assert files.runs.row(0)[:2] == (1772445600000, 1772452800000)


def test_a_running_job_counts_up_to_the_export(folder):
    files = folder.read(sacct(RUNNING | {"Elapsed": "1-00:00:00"}))
    assert gpu_hours(files) == 96
    assert warns(files, "a.txt:2: counted 1 job still running up to 2026-03-03T10:00:00+00:00")


@pytest.mark.parametrize(
    ("job", "header"), [(RUNNING, NO_ELAPSED), (RUNNING | {"State": "SUSPENDED"}, HEADER)]
)
def test_without_a_running_clock_the_export_is_dated_by_its_latest_time(folder, job, header):
    later = {"JobID": "2", "End": "2026-03-02T15:00:00", "AllocTRES": "cpu=1"}
    assert gpu_hours(folder.read(sacct(job, later, header=header))) == 20


@pytest.mark.parametrize(
    ("job", "hours", "is_runaway"),
    [
        ({"Elapsed": "90-00:00:00", "Timelimit": "05:00:00"}, 20, True),
        ({"Elapsed": "06:00:00", "Timelimit": "05:00:00"}, 24, False),
        ({"Elapsed": "90-00:00:00", "Timelimit": "UNLIMITED"}, 90 * 96, False),
        ({"Elapsed": "900-00:00:00", "Timelimit": "Partition_Limit"}, 0, True),
        ({"Elapsed": "9-00:00:00", "Timelimit": "UNLIMITED", "State": "COMPLETED"}, 0, True),
    ],
)
def test_runaway_records(folder, job, hours, is_runaway):
    files = folder.read(sacct(RUNNING | job, header=f"Timelimit|{HEADER}"))
    assert (gpu_hours(files), warns(files, "runawayjobs")) == (hours, is_runaway)


def test_states_say_what_was_lost(folder):
    states = ["PREEMPTED", "REQUEUED", "NODE_FAIL", "CANCELLED by 7", "FAILED"]
    jobs = [{"JobID": str(number), "State": state} for number, state in enumerate(states)]
    assert folder.read(sacct(*jobs)).runs["lost_to"].to_list() == [
        "eviction",
        "eviction",
        "fault",
        None,
        None,
    ]
    assert "lost_to" not in folder.read(sacct({}, header=HEADER.replace("|State", ""))).runs


def test_a_label_can_come_from_any_column(folder):
    text = sacct({"Comment": "atlas"}, header=f"{HEADER}|Comment")
    files = folder.read(text, mapping={"project": "comment", "team": "Account"})
    assert files.runs.select("project", "team").row(0) == ("atlas", "llm")


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"Start": "soon"}, "Start is 'soon', which is not a date"),
        ({"AllocTRES": "cpu=1,gres/gpu=many"}, "whose number of GPUs is unreadable"),
        ({"AllocTRES": "gres/gpu=999999999"}, "above 1,000,000"),
        ({"AllocTRES": "COMPLETED"}, "named in the right order"),
        ({"AllocTRES": "cpu=8,gres/g+"}, "cut short with '+'"),
    ],
)
def test_an_unreadable_record_is_an_error(folder, job, cause):
    refusal = folder.refusal(sacct({}, job))
    assert refusal.startswith("a.txt:3: ")
    assert cause in refusal


AUTUMN = {"Submit": "2026-10-25T00:00:00"}


@pytest.mark.parametrize(
    ("start", "end", "elapsed", "hours"),
    [
        ("01:30", "02:30", "01:00:00", 1),
        ("01:30", "02:30", "02:00:00", 2),
        ("02:30", "04:00", "01:30:00", 1.5),
        ("02:30", "04:00", "02:30:00", 2.5),
        ("02:45", "02:15", "00:30:00", 0.5),
        ("01:00", "05:00", "05:00:00", 5),
    ],
)
@pytest.mark.parametrize("zone", ["Europe/Oslo", "UTC"])
def test_elapsed_settles_the_hour_that_repeats(folder, zone, start, end, elapsed, hours):
    job = AUTUMN | {"Start": f"2026-10-25T{start}:00", "End": f"2026-10-25T{end}:00", "Elapsed": elapsed}
    files = folder.read(sacct(job), zone=zone)
    assert gpu_hours(files) == 4 * hours
    assert all("--timezone" in warning and zone == "UTC" for warning in files.warnings)


def test_the_hour_that_repeats_gets_a_warning_where_nothing_settles_it(folder):
    job = AUTUMN | {"Start": "2026-10-25T01:30:00", "End": "2026-10-25T02:30:00"}
    files = folder.read(sacct(job, header=NO_ELAPSED), zone="Europe/Oslo")
    assert gpu_hours(files) == 4
    assert warns(files, "a.txt:2: a clock change repeats")


def test_a_time_that_the_zone_skips_gets_a_warning(folder):
    job = {"Start": "2026-03-29T02:30:00", "End": "2026-03-29T05:00:00"}
    assert warns(folder.read(sacct(job), zone="Europe/Oslo"), "Check that it is the file's time zone")


def test_gpus_that_only_allocgres_has_are_counted(folder):
    jobs = {"AllocGRES": "gpu:2", "AllocTRES": "cpu=4"}, {"JobID": "2", "AllocGRES": "gpu:1"}
    assert gpu_hours(folder.read(sacct(*jobs, header="JobID|Start|End|AllocGRES|AllocTRES"))) == 4 + 8
