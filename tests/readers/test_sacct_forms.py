"""Every form that sacct prints gives the same runs."""

import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpupool.readers.tables import source
from tests.readers.reading import HEADER, gpu_hours, rows, sacct, warns

JOBS = (
    {"ReqTRES": "billing=1,cpu=1,gres/gpu=4,node=1", "NodeList": "n[1,3],m2"},
    {"JobID": "1.batch", "User": "", "JobName": "batch"},
    {"JobID": "2_7", "User": "åsa", "JobName": "two words", "AllocTRES": "billing=2,cpu=2,gres/gpu=1"},
    {"JobID": "3", "AllocTRES": "", "Start": "None"},
)
NAME_IN_THE_MIDDLE = (
    "JobID|JobName|User|Account|State|Submit|Start|End|Elapsed|NodeList|ReqTRES|AllocTRES|Comment"
)
WIDTHS = (-12, 9, 10, 10, 19, 19, 19, 10, 50, 10)


def fixed_width(*jobs, widths=WIDTHS):
    def line(cells):
        padded = []
        for cell, width in zip(map(str.encode, cells), widths, strict=True):
            cell = cell if len(cell) <= abs(width) else cell[: abs(width) - 1] + b"+"
            padded.append(cell.ljust(-width) if width < 0 else cell.rjust(width))
        return b" ".join(padded) + b" \n"

    header, *body = (text.split("|") for text in sacct(*jobs).splitlines())
    return b"".join(map(line, [header, ["-" * abs(width) for width in widths], *body]))


def saved_by_a_spreadsheet(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(line.split("|") for line in sacct(*JOBS).splitlines())
    return text.getvalue()


FORMS = {
    "-p": sacct(*JOBS).replace("\n", "|\n"),
    "fixed width": fixed_width(*JOBS),
    "fixed width, joined": fixed_width(*JOBS[:2]) + fixed_width(*JOBS[2:]),
    "fixed width, trimmed": fixed_width(*JOBS).replace(b" \n", b"\r\n"),
    "lower case": sacct(*JOBS).replace(HEADER, HEADER.lower()),
    "joined": f"$ sacct -P\n{sacct(*JOBS[:2])}\n$ sacct -P\n\ufeff{sacct(*JOBS[2:])}# the end",
    "UTF-16": sacct(*JOBS).replace("\n", "\r\n").encode("utf-16"),
    "padded": sacct(*JOBS, separator=" | "),
    **{f"spreadsheet {separator!r}": saved_by_a_spreadsheet(separator) for separator in ",;\t"},
    **{
        f"--delimiter={separator!r}": sacct(*JOBS, header=NAME_IN_THE_MIDDLE, separator=separator)
        for separator in (",", ";", "\t", "^|^", "@", "§", "||", "\x1f", "\x1e")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_runs(folder, form):
    files = folder.read(FORMS[form])
    assert gpu_hours(files, "user") == {"ana": 8, "åsa": 2}
    assert rows(files) == rows(folder.read(sacct(*JOBS)))


@pytest.mark.parametrize("form", ["joined", "UTF-16", "totals"])
def test_leaving_the_names_unread_changes_nothing_else(folder, form):
    text = FORMS.get(form, sacct(*JOBS, {"JobID": "4", "JobName": ""}) + "Total" + "|" * 9 + "\n")
    with_names, without = (folder.read(text, labels=labels) for labels in (["user", "workload"], ["user"]))
    assert without.runs.equals(with_names.runs.drop("workload"))
    assert without.warnings == with_names.warnings
    assert gpu_hours(without, "user")["åsa"] == 2


@pytest.mark.parametrize(
    "text",
    [
        sacct(*JOBS).partition("\n")[2],
        sacct(*JOBS).partition("\n")[2].replace("\n", "|\n"),
        sacct(*JOBS, separator=";").partition("\n")[2],
        fixed_width(JOBS[0], JOBS[1], JOBS[2] | {"User": "ben", "JobName": "x"}).split(b"\n", 2)[2],
        sacct(*JOBS),
    ],
    ids=["-P", "-p", "semicolons", "fixed width", "a header after all"],
)
def test_columns_name_a_file_without_a_header(folder, text):
    files = folder.read(text, columns=tuple(HEADER.split("|")))
    assert gpu_hours(files) == 10
    assert files.runs["workload"][0] == "train"


def test_a_file_without_a_header_asks_for_its_columns(folder):
    text = sacct(*JOBS).partition("\n")[2]
    assert "--columns" in folder.refusal(text)
    assert "names 11 columns, but this row has 10" in folder.refusal(text, columns=("x", *HEADER.split("|")))


def test_a_delimiter_of_letters_is_given(folder):
    assert gpu_hours(folder.read(sacct(*JOBS, separator="xXx"), delimiter="xXx")) == 10


NAMES = ["a|b", "||", '"open', 'say "hi"', "two\nlines", "a|b\nc|d", "gap\n\nhere", "=1+1", "<b>x</b>", "#1"]
NAMES += ["a\n# b\nc", "a\n|\nb"]


@pytest.mark.parametrize("header", [HEADER, NAME_IN_THE_MIDDLE], ids=["last", "in the middle"])
@pytest.mark.parametrize("chunk_bytes", [source.CHUNK_BYTES, 1000, 777])
def test_a_name_may_hold_anything(folder, monkeypatch, header, chunk_bytes):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
    names = NAMES * 3
    jobs = [{"JobID": str(number), "JobName": name} for number, name in enumerate(names)]
    files = folder.read(sacct(*jobs, header=header))
    assert files.runs["workload"].to_list() == names
    assert not warns(files, "comments")
    assert gpu_hours(folder.read(sacct(*jobs, header=header), labels=["user"]), "user") == {
        "ana": 8 * len(jobs)
    }


@pytest.mark.parametrize("labels", [(), ("workload",)])
def test_a_separator_outside_the_name_is_an_error(folder, labels):
    assert folder.refusal(sacct({}, {"Account": "a|b"}), labels=labels).startswith("a.txt:3: ")


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(*[st.text('ab|"\n, #', max_size=8)] * 2), min_size=1, max_size=4))
def test_no_name_or_comment_changes_the_hours(folder, texts):
    jobs = [{"JobID": str(n), "JobName": name, "Comment": comment} for n, (name, comment) in enumerate(texts)]
    assert gpu_hours(folder.read(sacct(*jobs, header=NAME_IN_THE_MIDDLE)), "user") == {"ana": 8 * len(jobs)}


@pytest.mark.parametrize("header", [HEADER, NAME_IN_THE_MIDDLE], ids=["name last", "name in the middle"])
@pytest.mark.parametrize("after", [0, 1])
def test_a_row_that_was_cut_off_is_an_error(folder, header, after):
    lines = sacct({}, {"JobID": "2"}, {"JobID": "3"}, header=header).splitlines()
    refusal = folder.refusal("\n".join([*lines[:2], lines[2][:40], *lines[3 : 3 + after]]))
    assert refusal.startswith("a.txt:3: expected")


def test_fixed_width_columns_that_were_cut_short(folder):
    long_names = folder.read(
        fixed_width({"User": "maximiliane", "State": "CANCELLED by 1", "JobName": "æææææææ"})
    )
    assert gpu_hours(long_names, "user") == {"maximili+": 8}
    assert warns(long_names, "a.txt:3: sacct cut 1 name in User short with '+'")
    assert not warns(long_names, "State")
    assert folder.refusal(fixed_width({"JobID": "123456789_1000"})).startswith(
        "a.txt:3: JobID is '123456789_1+', which sacct cut short"
    )
    assert "a.txt:3: AllocTRES is 'cpu=8,gre+'" in folder.refusal(
        fixed_width({}, widths=(*WIDTHS[:8], 10, 10))
    )


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


@pytest.mark.parametrize(
    ("number", "time", "state"),
    [(lambda x: x, int, "PREEMPTED"), (wrapped, int, "PREEMPTED"), (wrapped, wrapped, ["PREEMPTED"])],
    ids=["22.05", "23.02", "23.11 and later"],
)
def test_json_of_each_version(folder, number, time, state):
    job = {
        "job_id": 9,
        "name": "train",
        "user": "ana",
        "account": "llm",
        "cluster": "x",
        "steps": [{"a": 1}],
        "array": {"job_id": 4, "task_id": number(0)},
        "het": {"job_id": 0, "job_offset": number(None)},
        "state": {"current": state, "reason": "None"},
        "time": {"submission": time(1772442000), "start": time(1772445600), "end": time(1772452800)}
        | {"elapsed": 7200, "suspended": 0, "limit": number(None)},
        "tres": {
            "allocated": [
                {"type": "energy", "name": "", "count": -2},
                {"type": "gres", "name": "gpu", "count": 4},
                {"type": "gres", "name": "gpu:h100", "count": 4},
            ]
        },
    }
    document = json.dumps({"meta": {"slurm": {}}, "jobs": [job], "errors": []}, indent=2)
    text = sacct({"JobID": "4_0", "Cluster": "x", "State": "PREEMPTED"}, header=f"Cluster|{HEADER}")
    assert rows(folder.read(document)) == rows(folder.read(text)) == rows(folder.read(document, text))


def test_json_that_is_empty_or_broken(folder):
    assert warns(folder.read('{"meta": {"Slurm": {}}, "jobs": []}'), "it has no jobs")
    assert folder.refusal('{\n"jobs": [\n{"tres": {').startswith("a.txt:3: not valid JSON")
    assert folder.refusal('{"jobs": [{"tres": {}}]}').startswith("a.txt: record 1: this is not a job")


def json_job(number, states, submitted_s, end_s, gpus):
    times = {"submission": 1772445600 + submitted_s, "start": 1772445600, "end": 1772445600 + end_s}
    held = {"allocated": [{"type": "gres", "name": "gpu", "count": gpus}]}
    return {"job_id": number, "user": "ana", "state": {"current": states}, "time": times, "tres": held}


def test_a_flag_beside_a_state_in_json_counts_as_in_text(folder):
    jobs = [
        json_job(1, ["PENDING", "REQUEUED"], 0, 3600, 1),
        json_job(2, ["PENDING", "RESIZING"], 0, 3600, 8),
        json_job(2, ["COMPLETED"], 3600, 7200, 4),
    ]
    assert gpu_hours(folder.read(json.dumps({"jobs": jobs})), by="lost_to") == {"eviction": 1, None: 12}


def test_json_that_breaks_off_within_a_job_is_refused(folder):
    jobs = [json_job(1, "COMPLETED", 0, 3600, 1), {"job_id": 2, "time": {"elapsed": 0}, "qos": None}]
    assert "whose QOS has been deleted" in folder.refusal(json.dumps({"jobs": jobs}))
