"""Tables of jobs, as people save them, give the clean file's result or a message that names the cause."""

import gzip
import io
import json
import math
import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import openpyxl
import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.readers.tables import source
from tests.readers.reading import gpu_hours, read_paths, rows, warns

CLEAN = """\
id,user,project,gpu_type,gpus,start,end
1,åsa,llm,h100,8,2026-03-02 10:00:00,2026-03-02 12:30:00
2,ben,vision,a100,0.5,2026-03-14 22:00:00,2026-03-15 02:00:00
"""
HEADER, FIRST, SECOND = CLEAN.splitlines()
TYPED = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
RECORDS = pl.read_csv(CLEAN.encode()).to_dicts()


def parquet(table):
    table.write_parquet(data := io.BytesIO())
    return data.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for cells in sheets:
        sheet = book.create_sheet()
        for row in cells:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def dates(layout):
    times = pl.col("start", "end")
    return TYPED.with_columns(times.dt.strftime(layout)).write_csv()


SAVED = {
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line feed": CLEAN.rstrip(),
    "separate accents": CLEAN.replace("å", "a\u030a"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all in quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "title": f"GPU jobs, by user\nUser:,ana\n\n{CLEAN}",
    "comments": f"# made by a script\n{HEADER}\n{FIRST}\n# more\n{SECOND}\n",
    "sep=": f"sep=,\n{CLEAN}",
    "blank rows": f"\n{HEADER}\n\n{FIRST}\n   \n,,,,,,\n{SECOND}\n\n",
    "trailing commas": f"{HEADER}\n{FIRST},\n{SECOND},,\n",
    "joined": f"Jobs\n{HEADER}\n{FIRST}\n\ufeffJobs\n{HEADER}\n{SECOND}\n",
    "totals": f"{CLEAN}Total,,,,8.5,,\n",
    "other names": CLEAN.replace(HEADER, "Job ID,USERNAME,Account,GPU Model,# GPUs,startedAt,End Time"),
    "upper-case types": CLEAN.replace("h100", "H100"),
    **{
        layout: dates(layout)
        for layout in (
            *("%FT%TZ", "%FT%T%.3f+00:00", "%F %T UTC", "%Y/%m/%d %H:%M", "%d/%m/%Y %T", "%d.%m.%y %H:%M"),
            *("%-m/%-d/%Y %-I:%M:%S %p", "%d %b %Y %T", "%B %-d, %Y %H:%M", "%a, %d %b %Y %T +0000"),
            *("%d-%b-%y %T", "%s", "%s000", "%s.0", "%Y%m%d%H%M%S"),
        )
    },
    "an offset": CLEAN.replace("2026-03-02 10:00:00", "2026-03-02T15:30:00+05:30"),
    "serial days": TYPED.with_columns(pl.col("start", "end").dt.epoch("s") / 86_400 + 25_569).write_csv(),
    "JSON Lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "JSON Lines, other keys": f"{json.dumps(RECORDS[0])}\n\n{json.dumps(RECORDS[1]).replace('user', 'User')}",
    "JSON Lines with comments": f"# jobs\n{json.dumps(RECORDS[0])}\r\n // more\n{json.dumps(RECORDS[1])}",
    "JSON in a fence": f"```json\n{json.dumps(RECORDS, indent=1)}\n```\n",
    "JSON array": json.dumps(RECORDS, indent=1),
    "JSON object": json.dumps({"count": 2, "items": RECORDS}),
    "Parquet": parquet(TYPED),
    "Parquet of text": parquet(TYPED.cast(pl.String)),
    "Parquet with a zone": parquet(
        TYPED.with_columns(
            pl.col("start", "end").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
        )
    ),
    "xlsx": workbook([TYPED.columns, *TYPED.rows()]),
    "xlsx with a cover and a title": workbook([["Notes"]], [[], ["Jobs"], TYPED.columns, [], *TYPED.rows()]),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_clean_result(folder, form):
    files = folder.read(SAVED[form])
    assert gpu_hours(files, "user") == {"åsa": 20, "ben": 2}
    assert rows(files) == rows(folder.read(CLEAN))


def test_a_legacy_code_page_is_pointed_out(folder):
    assert warns(folder.read(SAVED["cp1252"]), "a.txt:2: this is not UTF-8")


def test_a_quoted_cell_keeps_its_text_and_later_lines_their_numbers(folder):
    text = CLEAN.replace("llm", '"=a, ""b""\n<c>"')
    assert folder.read(text).runs["project"][0] == '=a, "b"\n<c>'
    assert folder.refusal(text.replace("0.5", "x")).startswith("a.txt:4: gpus is 'x'")


@pytest.mark.parametrize(
    ("title", "length"),
    [
        *(
            ("duration", text)
            for text in ("5400", "5.4e3", "01:30:00", "0-01:30:00", "1h30m", "90 min", "1.5h")
        ),
        *(("duration", text) for text in ("PT1H30M", "0 days 01:30:00", "5 400")),
        *(("duration_ms", "5400000"), ("Runtime (min)", "90"), ("elapsed_hours", "1.5"), ("hours", "1.5")),
    ],
)
def test_lengths_of_time(folder, title, length):
    assert gpu_hours(folder.read(f"start,{title},gpus\n2026-03-02,{length},2\n")) == 3


@pytest.mark.parametrize("length", [timedelta(minutes=90), timedelta(hours=30), timedelta(days=70)])
def test_lengths_of_time_in_typed_files(folder, length):
    table = pl.DataFrame(
        {"start": [datetime(2026, 3, 2, tzinfo=UTC).date()], "duration": [length], "gpus": [1]}
    )
    for data in (parquet(table), workbook([table.columns, *table.rows()])):
        assert gpu_hours(folder.read(data)) == length / timedelta(hours=1)


def test_other_ways_to_say_when_and_how_many(folder):
    submitted = folder.read("submit,duration,gpus\n0,3600,1\n45000,3600,1\n")
    assert submitted.runs["start_ms"].to_list() == [0, 45_000_000]
    assert warns(submitted, "start when submitted")
    assert gpu_hours(folder.read("submit,end,duration,gpus\n2026-03-01,2026-03-02,3600,2\n")) == 2
    assert gpu_hours(folder.read("start,duration,nodes,gpus_per_node\n2026-03-02,3600,2,8\n")) == 16
    assert gpu_hours(folder.read("start,hours,gpus,gpu_type\n2026-03-02,7,1,3g.40gb\n")) == pytest.approx(3)


def test_local_times_are_in_the_zone(folder):
    text = "start,end,gpus\n2026-03-29 00:00,2026-03-29 04:00,1\n2026-03-29T00:00Z,2026-03-29T04:00Z,1\n"
    files = folder.read(text, zone="Europe/Oslo")
    assert (files.runs["end_ms"] - files.runs["start_ms"]).to_list() == [3 * 3_600_000, 4 * 3_600_000]


def test_a_title_can_say_that_times_are_in_utc_or_in_milliseconds(folder):
    in_utc = folder.read(CLEAN.replace("start,end", "start_utc,End (UTC)"), zone="Europe/Oslo")
    assert rows(in_utc) == rows(folder.read(CLEAN))
    for start in (0, 45_000, 200_000_000, 1_772_445_600_000):
        runs = folder.read(f"start_ms,end_ms,gpus\n{start},{start + 5000},1\n").runs
        assert runs.row(0)[:2] == (start, start + 5000)


def test_an_ambiguous_date_is_refused_until_the_order_is_given(folder):
    text = "start,end,gpus\n01/02/2026,02/02/2026,1\n"
    assert folder.refusal(text).startswith("a.txt:2: start is '01/02/2026', which is ambiguous")
    assert "--date-order" in folder.refusal(text)
    assert gpu_hours(folder.read(text, date_order="dmy")) == 24
    assert gpu_hours(folder.read(text, date_order="mdy")) == 31 * 24
    assert "does not go with --date-order mdy" in folder.refusal(dates("%d/%m/%Y"), date_order="mdy")
    assert "line 3 has the day first, and line 4 the month" in folder.refusal(
        f"{text}13/02/2026,13/02/2026,1\n02/13/2026,02/13/2026,1\n"
    )


def test_an_ambiguous_number_is_refused_until_the_mark_is_given(folder):
    text = "start;hours;gpus\n2026-03-02;1;1.024\n"
    assert folder.refusal(text).startswith("a.txt:2: gpus is '1.024', which is ambiguous")
    assert gpu_hours(folder.read(text, decimal=",")) == 1024
    assert gpu_hours(folder.read(text, decimal=".")) == pytest.approx(1.024)
    assert gpu_hours(folder.read(text.replace(";", ","))) == pytest.approx(1.024)
    assert "--decimal" in folder.refusal('start,hours,gpus\n2026-03-02,1,"1,024"\n')


def test_a_point_is_in_doubt_among_decimal_commas(folder):
    cells = [["start", "hours", "gpus"], ["2026-03-02", 1, "1.024"], ["2026-03-02", 1, "0,5"]]
    for content in (workbook(cells), 'start,hours,gpus\n2026-03-02,1,1.024\n2026-03-02,1,"0,5"\n'):
        assert folder.refusal(content).startswith("a.txt:2: gpus is '1.024', which is ambiguous")
        assert gpu_hours(folder.read(content, decimal=",")) == 1024.5


def test_nan_in_json_is_a_missing_value(folder):
    records = [RECORDS[0] | {"user": 'a "NaN" b', "project": math.nan}, RECORDS[1] | {"gpus": math.nan}]
    for text in (json.dumps(records), "\n".join(map(json.dumps, records))):
        files = folder.read(text)
        assert files.runs.select("user", "project", "gpus").rows() == [('a "NaN" b', None, 8)]
        assert warns(files, "2: skipped 1 job with no number of GPUs")


def test_the_last_row_can_settle_what_the_first_ones_mean(folder, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 2000)
    text = "start;hours;gpus\n" + "01/02/2026;1;1.024\n01/02/2026;1;0\n" * 300 + "13/02/2026;0,5;2\n"
    files = folder.read(text)
    assert gpu_hours(files) == 300 * 1024 + 1
    assert files.runs["start_ms"][0] == datetime(2026, 2, 1, tzinfo=UTC).timestamp() * 1000
    assert warns(files, "skipped 300 jobs without GPUs")


def test_rows_that_cannot_count_are_counted(folder):
    files = folder.read(
        f"{CLEAN}3,,,,0,2026-03-02,2026-03-03\n4,,,,n/a,2026-03-02,2026-03-03\n5,,,,1,,\n6,,,,1,2026-03-15,\n"
    )
    assert gpu_hours(files) == 22 + 2
    assert [warning.split("/")[-1].split(",")[0] for warning in files.warnings] == [
        "a.txt:7: counted 1 job still running up to 2026-03-15T02:00:00+00:00",
        "a.txt:6: skipped 1 job with GPUs but no start",
        "a.txt:5: skipped 1 job with no number of GPUs",
        "a.txt:4: skipped 1 job without GPUs",
    ]
    assert not folder.read("start,duration,gpus\n2026-03-02,60,\n").tracks_gpus


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "-1"), "a.txt:3: gpus is '-1', which is below 0"),
        (CLEAN.replace("0.5", "inf"), "a.txt:3: gpus is 'inf', which is not a number"),
        (CLEAN.replace("0.5", "1e999"), "a.txt:3: gpus is '1e999', which is not a number"),
        (CLEAN.replace("03-15", "02-30"), "a.txt:3: end is '2026-02-30 02:00:00', which is not a date"),
        (CLEAN.replace("03-15", "03-13"), "a.txt:3: end is '2026-03-13 02:00:00', which is before"),
        (
            CLEAN.replace("2026-03-15", "9999-03-15"),
            "a.txt:3: end is '9999-03-15 02:00:00', which is outside",
        ),
        (
            CLEAN.replace("02:00:00", "02:00:00 EST"),
            "a.txt:3: end is '2026-03-15 02:00:00 EST', which is not",
        ),
        (CLEAN.replace("ben", "b,en"), "a.txt:3: expected 7 cells with ',' between them, but this row has 8"),
        (CLEAN.replace("ben,", ""), "a.txt:3: expected 7 cells"),
        (CLEAN.replace("åsa", '"åsa'), "a.txt:2: a quote in this row is not closed"),
        (
            CLEAN.replace("gpus", "chips"),
            "a.txt:1: no column holds the number of GPUs. Name it with --map gpus=",
        ),
        (CLEAN.replace("project", "GPUs"), "a.txt:1: two columns are named"),
        ("start,gpus\n2026-03-02,1\n", "a.txt:1: no column holds the end or the duration"),
        ("start,duration,gpus\n2026-03-02,1:30,1\n", "a.txt:2: duration is '1:30', which is ambiguous"),
        ('{"gpus": 1}\n{"gpus": \n', "a.txt:2: not valid JSON"),
        (json.dumps([RECORDS[0], 7]), "a.txt: record 2: '7' is not an object"),
        (parquet(TYPED.with_columns(gpus=-1)), "a.txt: record 1: gpus is '-1'"),
        (workbook([[], TYPED.columns, [1, "", "", "", "x"]]), "a.txt:3: gpus is 'x'"),
        (parquet(TYPED)[:-20], "a.txt: this Parquet file is damaged"),
        (SAVED["xlsx"][:-40], "a.txt: this workbook is damaged"),
        (SAVED["gzip"][:-20], "a.txt: this gzip file is damaged"),
        (b"\xfd7zXZ\0", "a.txt: this file is packed with xz"),
        (b"\x7fELF" + bytes(99), "a.txt: this is not text"),
        ("", "a.txt: the file is empty"),
    ],
    ids=lambda value: value if str(value).startswith("a.txt") else "",
)
def test_what_cannot_be_read_is_refused_with_its_place_and_cause(folder, text, message):
    assert folder.refusal(text).startswith(message)


def test_map_names_unusual_columns(folder):
    assert gpu_hours(folder.read(CLEAN.replace("gpus", "num_chips"), mapping={"gpus": "Num Chips"})) == 22
    assert "Did you mean 'gpus'?" in folder.refusal(CLEAN, mapping={"gpu": "x"})
    assert "no file has that column. Did you mean 'project'?" in folder.refusal(
        CLEAN, mapping={"team": "projct"}
    )


def test_a_sheet_that_is_left_out_is_named(folder):
    sheet = [TYPED.columns, *TYPED.rows()]
    assert warns(folder.read(workbook(sheet, sheet)), "and not 'Sheet1'")


def test_a_file_is_a_pool_unless_it_names_one(tmp_path):
    (tmp_path / "lab-22.05.csv.gz").write_bytes(SAVED["gzip"])
    (tmp_path / "b.csv").write_text("pool,start,hours,gpus\nx,2026-03-02,1,1\n,2026-03-02,1,2\n")
    assert gpu_hours(read_paths(tmp_path.iterdir()), "pool") == {"lab-22.05": 22, "x": 1, "b": 2}


def test_standard_input_and_pipes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert gpu_hours(read_paths(["-"]), "pool") == {"stdin": 22}
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[SAVED["Parquet"]], daemon=True).start()
    assert gpu_hours(read_paths([pipe])) == 22


def test_a_path_that_is_no_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InvalidInput, match="cannot read it"):
            read_paths([path])


def test_a_job_that_is_over_and_has_no_end_counts_nothing(folder):
    table = (
        "gpus,start,end,state\n8,2026-01-01,,FAILED\n1,2026-03-01,2026-03-02,Done\n2,2026-03-01,,running\n"
    )
    files = folder.read(table, labels=())
    assert (gpu_hours(files), warns(files, "a.txt:2: skipped 1 job with no end")) == (72, True)


def test_a_table_of_waiting_jobs_has_no_hours(folder):
    files = folder.read("id,gpus,start,end\n1,1,,\n")
    assert (gpu_hours(files), warns(files, "with GPUs but no start")) == (0, True)


@pytest.mark.parametrize("never", ["0", "1970-01-01T00:00:00"])
def test_the_beginning_of_1970_among_real_dates_is_no_time(folder, never):
    table = f"gpus,start,end\n8,{never},1772359200\n1,1772355600,1772359200\n"
    files = folder.read(table, zone="Europe/Oslo")
    assert (gpu_hours(files), warns(files, "with GPUs but no start")) == (1, True)


@pytest.mark.parametrize("title", ["Hrs", "wallHours", "Hours used", "len_h"])
def test_a_unit_anywhere_in_a_mapped_name_counts(folder, title):
    assert gpu_hours(folder.read(f"gpus,start,{title}\n1,2026-03-01,2\n", mapping={"duration": title})) == 2


def test_times_may_have_a_noun_and_a_mark(folder):
    table = "gpus,start_time_ms,ended_at_utc\n1,1772355600000,2026-03-01 10:00\n"
    assert gpu_hours(folder.read(table, zone="Asia/Tokyo")) == 1


def test_a_summary_is_not_taken_for_demand(folder):
    summary = "date,user,gpus,gpu_hours\n2026-03-01,ana,4,8\n2026-03-02,ana,4,8\n"
    assert "looks like a summary" in folder.refusal(summary)
    assert warns(folder.read(summary, mapping={"gpus": "gpus"}), "read as demand")


def test_a_column_of_cost_centers_is_not_ignored_in_silence(folder):
    assert warns(
        folder.read("gpus,start,hours,Cost Center\n1,2026-03-01,2,41\n"), "cost centers are not read"
    )


def test_a_cell_with_a_spreadsheets_error_is_pointed_out(folder):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (("gpus", "start", "end"), (1, "2026-03-01", "#VALUE!")):
        book.active.append(row)
    book.save(saved)
    assert warns(folder.read(saved.getvalue()), "hold an error")
