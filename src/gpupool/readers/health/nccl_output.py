"""What nccl-tests prints, for one run or several. NCCL's own log lines may be anywhere in it."""

import re
from dataclasses import dataclass, field

from gpupool.health import all_reduce
from gpupool.health.examination import Check
from gpupool.health.profiles import Profiles
from gpupool.readers.origin import Origin

_MOST_LINES = 200_000
_NUMBER = r"\d{1,20}(?:\.\d{1,9})?"
_ERRORS = r"N/A|\d[\d.e+-]{0,20}"
_HALF = rf" +{_NUMBER} +{_NUMBER} +({_NUMBER}) +({_ERRORS})"
_ROW = re.compile(rf"(\d{{1,20}}) +\d+ +[a-z]\w*(?: +([a-z]+))?(?: +(-?\d+))?{_HALF}(?:{_HALF})?(?: .*)?")
_RANK = re.compile(r"# +Rank +\d+ .*?Pid +\d+ on +(\S+) device +\d+ \[[^\]]*\] (.*)")
_BOUNDS = re.compile(r"# Out of bounds values *: *\d+ (OK|FAILED)")
_COLLECTIVE = re.compile(r"# Collective test starting: (\w+)")
_FAILURE = re.compile(
    r"Test (NCCL|CUDA) failure|There are not enough slots available|(mpirun|mpiexec) was unable to"
    r"|\w+_perf(_mpi)?: (error while loading|command not found)"
)
_RANK_LABEL = re.compile(r"\d+: +|\[\d+,\d+\]<stdout>: *")


@dataclass
class _Run:
    collective: str = "all_reduce"
    nodes: list[str] = field(default_factory=list)
    model: str | None = None
    rows: list[all_reduce.Row] = field(default_factory=list)
    bounds: re.Match[str] | None = None
    failure: str | None = None
    counts_wrong: bool = True
    """Old versions give the largest error in its place, which is a little over 0 when all is well."""


class NcclOutput:
    def __init__(self, origin: Origin, profiles: Profiles) -> None:
        self._origin, self._profiles = origin, profiles
        self._runs: list[_Run] = []
        self._lines = 0

    def read(self, line: str, number: int) -> None:
        text = line.strip()[:1000]
        label = _RANK_LABEL.match(text)
        self._lines += self._read(text[label.end() if label else 0 :])
        if self._lines > _MOST_LINES:
            raise self._origin.refusal(number, f"it has over {_MOST_LINES:,} lines of nccl-tests, the limit")

    def checks(self) -> list[Check]:
        runs = [
            all_reduce.Run(
                *(run.nodes, run.model, run.rows, run.bounds and run.bounds[0]),
                are_bounds_kept=bool(run.bounds and run.bounds[1] == "OK"),
                failure=run.failure,
                is_all_reduce=run.collective.startswith("all_reduce"),
            )
            for run in self._runs
        ]
        return [check for run in runs for check in all_reduce.check_all_reduce(run, self._profiles)]

    def _read(self, text: str) -> bool:
        if collective := _COLLECTIVE.match(text):
            self._runs.append(_Run(collective[1]))
        elif text.startswith(("# nThread ", "# Using devices")):
            if not self._runs or self._runs[-1].nodes or self._runs[-1].rows:
                self._runs.append(_Run())
        elif rank := _RANK.match(text):
            self._current().nodes.append(rank[1])
            self._current().model = rank[2]
        elif text.startswith("#") and " busbw " in text:
            self._current().counts_wrong = "#wrong" in text
        elif self._runs and (row := _ROW.fullmatch(text)):
            self._read_row(row)
        elif bounds := _BOUNDS.match(text):
            self._current().bounds = bounds
        elif _FAILURE.search(text):
            self._current().failure = self._current().failure or text[:200]
        else:
            return False
        return True

    def _current(self) -> _Run:
        self._runs = self._runs or [_Run()]
        return self._runs[-1]

    def _read_row(self, row: re.Match[str]) -> None:
        run = self._current()
        size, operation, root, out_of_place, out_errors, in_place, in_errors = row.groups()
        checked = [errors for errors in (out_errors, in_errors) if errors not in (None, "N/A")]
        is_wrong = run.counts_wrong and any(errors != "0" for errors in checked) if checked else None
        run.rows.append(all_reduce.Row(int(size), max(float(out_of_place), float(in_place or 0)), is_wrong))
        if operation == "none" or root not in (None, "-1"):
            run.collective = "other"
