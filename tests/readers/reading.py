"""What the tests of job files share."""

from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.job_columns import LABELS
from gpupool.planner.evidence import DEMAND, FAULTS, REQUESTS, RUNS
from gpupool.readers.evidence_files import read_evidence
from gpupool.readers.job_files import ReadOptions, read_job_files

HEADER = "JobID|User|Account|State|Submit|Start|End|Elapsed|AllocTRES|JobName"
FOX_COLUMNS = (
    "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,AveVMSize,ElapsedRaw,"
    "ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,Reservation,Submit,Suspended,SystemCPU,"
    "TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,Priority,JobName"
)
_USUAL = {
    "JobID": "1",
    "User": "ana",
    "Account": "llm",
    "State": "COMPLETED",
    "Submit": "2026-03-02T09:00:00",
    "Start": "2026-03-02T10:00:00",
    "End": "2026-03-02T12:00:00",
    "Elapsed": "02:00:00",
    "AllocTRES": "cpu=8,gres/gpu:h100=4,gres/gpu=4,mem=8G",
    "JobName": "train",
}


def sacct(*jobs, header=HEADER, separator="|"):
    """Each job says how it differs from one that held 4 GPUs for 2 hours."""
    names = header.split("|")
    rows = [[(_USUAL | job).get(name, "") for name in names] for job in jobs]
    return "".join(separator.join(cells) + "\n" for cells in [names, *rows])


def read_paths(paths, zone="UTC", labels=LABELS, **options):
    return read_job_files([Path(path) for path in paths], ReadOptions(ZoneInfo(zone), **options), labels)


def evidence_in(paths, zone="UTC", **options):
    evidence = read_evidence([Path(path) for path in paths], ReadOptions(ZoneInfo(zone), **options))
    frames = evidence.runs, evidence.demand, evidence.requests, evidence.faults
    assert [frame.schema for frame in frames] == [RUNS, DEMAND, REQUESTS, FAULTS]
    return evidence


class Folder:
    """Files are named a.txt, b.txt and so on."""

    def __init__(self, path, read=read_paths):
        self.path, self._read = path, read

    def read(self, *contents, **options):
        paths = [self.path / f"{letter}.txt" for letter in "abcdefg"[: len(contents)]]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self._read(paths, **options)

    def refusal(self, *contents, **options):
        with pytest.raises(InvalidInput) as caught:
            self.read(*contents, **options)
        return caught.value.message.replace(f"{self.path}/", "")


def gpu_seconds(files, by=None):
    seconds = ((pl.col("end_ms") - pl.col("start_ms")) * pl.col("gpus")).sum() / 1000
    return dict(files.runs.group_by(by).agg(seconds).rows()) if by else files.runs.select(seconds).item()


def gpu_hours(files, by=None):
    seconds = gpu_seconds(files, by)
    return {key: value / 3600 for key, value in seconds.items()} if by else seconds / 3600


def rows(files):
    return sorted(files.runs.rows(), key=str)


def warns(files, words):
    return any(words in warning for warning in files.warnings)
