"""Files of jobs, demand, requests and faults, and exports. Each is followed on to its report."""

import gzip
import io
import json
import zipfile
from functools import cache
from unittest import mock
from zoneinfo import ZoneInfo

import polars as pl
import xlsxwriter

from gpupool.domain.job_columns import LABELS
from gpupool.ledger.job_books import JobBooks, Policy
from gpupool.ledger.money.terms import Terms
from gpupool.ledger.question import Question
from gpupool.ledger.reliability.of_lists import ListedFleet
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.ledger.statement import draw_up
from gpupool.readers import limits
from gpupool.readers.evidence_files import read_evidence
from gpupool.readers.export_evidence import evidence_of_books
from gpupool.readers.export_file import read_export_bytes
from gpupool.readers.job_files import read_job_files
from gpupool.readers.options import ReadOptions
from gpupool.readers.reliability_files import FaultTables, reliability_of_files
from tests.fuzz.target import saved, target

_OPTIONS = ReadOptions(ZoneInfo("Europe/Berlin"))
_NOW_MS = 1_800_000_000_000
_FLEET = ListedFleet()
_SHEET = "xl/worksheets/sheet1.xml"

_SACCT = """\
JobID|User|Account|State|Submit|Start|End|Elapsed|Timelimit|NodeList|AllocTRES|JobName
1|ana|llm|COMPLETED|2026-03-02T09:00:00|2026-03-02T10:00:00|2026-03-02T12:00:00|02:00:00|1-00:00:00|n[1-2]|cpu=8,gres/gpu:h100=4,gres/gpu=4|train
1.batch||llm|COMPLETED|2026-03-02T10:00:00|2026-03-02T10:00:00|2026-03-02T12:00:00|02:00:00||n1|cpu=8,gres/gpu=2|batch
2_7|ben|llm|RUNNING|2026-03-02T09:00:00|2026-03-02T11:00:00|Unknown|01:00:00|UNLIMITED|n3|gres/gpu=1|a
2_[8-9]|ben|llm|PENDING|2026-03-02T09:00:00|None|Unknown|00:00:00|00:05:00|None assigned||a
3|ana|llm|PREEMPTED|2026-03-02T09:00:00|2026-03-02T09:30:00|2026-03-02T09:40:00|00:10:00|00:05:00|n3|gres/gpu=8|b
"""
_SACCT_JOB = {
    "job_id": 1,
    "user": "ana",
    "state": {"current": ["COMPLETED"]},
    "array": {"job_id": 1, "task_id": {"set": True, "infinite": False, "number": 3}},
    "time": {"submission": 1772442000, "start": 1772445600, "end": 1772452800, "elapsed": 7200, "limit": 600},
    "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 4}]},
}
_JOBS = """\
id,user,project,gpu_type,gpus,start,end
1,åsa,llm,h100,8,2026-03-02 10:00:00,2026-03-02 12:30:00
2,"ben",vision,a100,0.5,2026-03-14 22:00:00,2026-03-15 02:00:00
"""


def _in_columns(parsable):
    rows = [line.split("|") for line in parsable.splitlines()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(" ".join(map(str.rjust, row, widths)) + " \n" for row in rows)


def _report_usage(data):
    """Or reads it for a plan, which takes other columns. Doing both would halve the pace."""
    path = saved(data)
    if len(data) % 3 == 0:
        read_evidence([path], _OPTIONS)
        return
    read = read_job_files([path], _OPTIONS, LABELS)
    books = JobBooks(read.runs, read.tracks_gpus, Policy(terms=Terms("UTC")), _NOW_MS, read.spans)
    draw_up([books], Question(by=("user",)), _NOW_MS)


@target([_SACCT, _in_columns(_SACCT)])
def sacct_text(data):
    _report_usage(data)


@target([json.dumps({"meta": {"slurm": {}}, "jobs": [_SACCT_JOB]})])
def sacct_json(data):
    _report_usage(data)


@target(
    [
        _JOBS,
        "Jobs\nid;GPUs;nodes;Submitted;Started;Duration (h);state\n"
        "1;0,5;2;14.03.26 09:00;14.03.26 10:00;1,5;ok\n",
        "user\tgpus\tstart\tduration\nana\t8\tMarch 2, 2026 10:00 PM +0100\t1h30m\n",
        "gpus,start,end\n8,1772445600,1772452800.5\n",
        "time,pool,gpus\n2026-03-02T00:00Z,x,8\n2026-03-02T01:00Z,x,0\n2026-03-02T02:00Z,x,4\n",
        gzip.compress(_JOBS.encode("utf-16"), mtime=0),
    ]
)
def job_table(data):
    _report_usage(data)


def _json_records():
    records = pl.read_csv(_JOBS.encode()).to_dicts()
    return [json.dumps({"items": records}), "# jobs\n" + "".join(json.dumps(one) + "\n" for one in records)]


@target(_json_records)
def json_table(data):
    _report_usage(data)


def _parquet():
    pl.read_csv(_JOBS.encode(), try_parse_dates=True).write_parquet(
        file := io.BytesIO(), compression="uncompressed"
    )
    return [file.getvalue()]


@target(_parquet)
def parquet(data):
    _report_usage(data)


@cache
def _workbook_parts():
    table = pl.read_csv(_JOBS.encode(), try_parse_dates=True)
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(number, 0, row)
    with zipfile.ZipFile(file) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def _workbook(sheet):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, part in (_workbook_parts() | {_SHEET: sheet}).items():
            packed.writestr(name, part)
    return file.getvalue()


@target(lambda: [sheet := _workbook_parts()[_SHEET], _workbook(sheet)])
def workbook(data):
    """A whole file, or a sheet, which would hardly get past the file's checksums once changed."""
    _report_usage(data if data.startswith(b"PK") else _workbook(data))


@target(
    [
        "time_s,prompt_tokens,completion_tokens\n181,1,2\n59,10,20\n59.5,100,200\n",
        "timestamp,model\n2026-03-02 10:00:01,big\n2026-03-02 10:02:02,small\n",
        "time,endpoint,gpu_type,rps,input_tokens,output_tokens\n0,chat,H100,1,3,1\n10,chat,H100,0,,\n",
    ]
)
def request_table(data):
    # Two rows that are years apart stand for every minute between, and take seconds while within the limit.
    with mock.patch.object(limits, "MAX_WINDOWS", 50_000):
        read_evidence([saved(data)], _OPTIONS)


_EVENT = {"node_id": "n1", "event_time": 1.5, "event_type": "fault_start", "fault_type": {"Class": "GPU"}}


@target(
    [
        "node,start,end,cause\nn1,2026-03-02 10:00,2026-03-02 12:00,xid\nn2,2026-03-03 10:00,,\n",
        "node,start_hours,duration\nn1,10,2\nn2,34,\n",
        "NodeName|TimeStart|TimeEnd|State|Reason|User|TRES\n"
        "n1|2026-03-02T10:00:00|2026-03-02T12:00:00|DRAIN|xid 79|root(0)|cpu=32,gres/gpu=8\n"
        "n1|2026-03-02T12:00:00|Unknown|DOWN*|Not responding|slurm(64030)|cpu=32,gres/gpu=8\n",
        json.dumps([_EVENT, _EVENT | {"event_time": 2.25, "event_type": "fault_end"}]),
    ]
)
def fault_table(data):
    reliability_of_files([], FaultTables([saved(data)], _OPTIONS, _FLEET), ReliabilityQuestion(), _NOW_MS)


def _export():
    # Instrumenting the control plane would slow the start of every other target here.
    from gpupool.control.books import accounting
    from tests.fuzz.seeded_pool import SeededPool
    from tests.release.stored_pool import STORED

    seeded = SeededPool("local")
    exported = accounting.export(seeded.world.pool)
    seeded.close()
    with_requests = (max(STORED.iterdir()) / "export.jsonl.gz").read_bytes()
    return [gzip.decompress(exported), gzip.decompress(with_requests), with_requests]


@target(_export)
def export(data):
    books = read_export_bytes(data, "export")
    draw_up([books], Question(by=("team", "gpu_type")), _NOW_MS)
    reliability_of_files([books], FaultTables([], _OPTIONS, _FLEET), ReliabilityQuestion(), _NOW_MS)
    evidence_of_books(books, "export")
