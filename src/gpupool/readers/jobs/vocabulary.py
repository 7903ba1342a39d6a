"""The usual names of columns, and which kind of table they make."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.readers.cells.durations import MINUTE_MS, SECOND_MS, UNITS_MS
from gpupool.readers.origin import shown
from gpupool.readers.other_tables import (
    FAULT_NAMES,
    REQUEST_NAMES,
    TELLING_NAMES,
    holds_faults,
    holds_requests,
    is_request_log,
)
from gpupool.readers.sacct_command import SACCT_COMMAND
from gpupool.readers.tables.spellings import names_in, times_in
from gpupool.readers.tables.table import Table, plain_name

_LENGTHS = names_in(
    "duration elapsedraw elapsed elapsedtime runtime walltime wallclock runduration jobduration"
)
_LENGTH_UNITS_MS = {
    **{stem + unit: ms for stem in _LENGTHS for unit, ms in {"": SECOND_MS, **UNITS_MS}.items()},
    **{unit: UNITS_MS[unit] for unit in ("seconds", "minutes", "hours")},
    "timelimitraw": MINUTE_MS,
    "timelimit": MINUTE_MS,
}
_GPUS = names_in(
    "gpus numgpus numgpu ngpus ngpu gpunum gpucount gpuscount numberofgpus nrgpus allocgpus allocatedgpus "
    "gpusallocated runninggpunum runninggpus usedgpus gpusused gpusinuse gpu totalgpus requestedgpus "
    "gpusrequested reqgpus gpudemand demand"
)

TABLE_NAMES: Mapping[str, tuple[str, ...]] = {
    "gpus": _GPUS,
    "gpus_per_node": names_in("gpuspernode"),
    "nodes": names_in("nodes numnodes nnodes nodecount nodenum"),
    "submit": times_in("submit submitted submission arrival created creation queued"),
    "start": times_in("start started begin jobstart"),
    "end": times_in("end ended finish finished completed completion stop stopped jobend"),
    "duration": tuple(name for name in _LENGTH_UNITS_MS if not name.startswith("timelimit")),
    "time": names_in("time timestamp datetime ts date timeutc day"),
    "node": names_in("node nodename host hostname"),
    "id": names_in("jobid id runid job jobnumber uuid"),
    "pool": names_in("pool cluster clustername poolname vc virtualcluster"),
    "project": names_in("project projectname projectid account namespace"),
    "team": names_in("team teamname group department"),
    "user": names_in("user username userid owner submitter login"),
    "workload": names_in("workload jobname name"),
    "gpu_type": names_in("gputype gpumodel gpuname accelerator acceleratortype"),
    "state": names_in("state status jobstate"),
}
"""Keys of --map, each with its usual names, best first."""

PLAN_NAMES: Mapping[str, tuple[str, ...]] = {
    "priority": names_in("priority qos priorityclass priorityclassname"),
    "time_limit": tuple(
        stem + unit
        for stem in ("timelimit", "maxruntime", "requestedtime")
        for unit in ("", "raw", *UNITS_MS)
    ),
    "waiting_gpus": names_in(
        "waitinggpus pendinggpunum pendinggpus queuedgpus gpuswaiting gpuspending gpusqueued pending queued "
        "waiting"
    ),
    "capacity_gpus": names_in(
        "capacitygpus totalgpunum gpucapacity capacity gpuquota quotagpus quota totalgpus gpustotal "
        "installedgpus"
    ),
}
"""What tables of jobs and of demand may also have. Only a plan reads them."""

SACCT_NAMES: Mapping[str, tuple[str, ...]] = {
    "tres": names_in("alloctres allocgres reqtres"),
    "gres": names_in("allocgres"),
    "id": names_in("jobid"),
    "raw_id": names_in("jobidraw"),
    "submit": names_in("submit"),
    "start": names_in("start"),
    "end": names_in("end"),
    "duration": names_in("elapsedraw elapsed"),
    "suspended": names_in("suspended"),
    "limit": names_in("timelimitraw timelimit"),
    "state": names_in("state"),
    "pool": names_in("cluster"),
    "project": names_in("account"),
    "user": names_in("user"),
    "workload": names_in("jobname"),
    "eligible": names_in("eligible"),
    "nodes": names_in("nnodes allocnodes"),
    "priority": names_in("qos"),
    "asked": names_in("reqtres"),
}
_ONLY_IN_SACCT = {"jobidraw", "alloccpus", "exitcode", "ncpus", "reqgres", "partition", "elapsedraw"}
_SUMS = {"gpuhours", "gpuhrs", "gpuh", "gpuseconds", "gpuminutes", "totalgpuhours"}
_KNOWN = {name for names in (*TABLE_NAMES.values(), *SACCT_NAMES.values()) for name in names}
_KNOWN |= {*_ONLY_IN_SACCT, *TELLING_NAMES, "priority"}
_KEYS = tuple({**TABLE_NAMES, **PLAN_NAMES, **REQUEST_NAMES, **FAULT_NAMES})


@dataclass(frozen=True)
class Layout:
    kind: Literal["sacct", "jobs", "demand", "requests", "faults"]
    positions: Mapping[str, int]
    """Of the columns that are there, by key."""


class Vocabulary:
    def __init__(self, mapping: Mapping[str, str]) -> None:
        keys = {plain_name(key): key for key in _KEYS}
        for key in mapping:
            if plain_name(key) not in keys:
                raise InvalidInput(f"--map has no key {shown(key)}.{did_you_mean(key, _KEYS)}")
        self._mapped = {keys[plain_name(key)]: column for key, column in mapping.items()}
        self._mapped_names = {plain_name(column) for column in mapping.values()}
        self._seen: list[str] = []

    def knows(self, name: str) -> bool:
        return (plain := plain_name(name)) in _KNOWN or plain in self._mapped_names

    def layout(self, table: Table) -> Layout:
        """Of sacct's output, jobs or demand."""
        self._seen += table.names
        try:
            return self._layout_of_use(table)
        except InvalidInput:
            if (other := self._other_layout(table)) is None:
                raise
        also = ", as does `gpupool reliability`" if other.kind == "faults" else ""
        raise table.origin.refusal(
            table.header_line,
            f"no column holds the number of GPUs in use: it looks like a table of {other.kind}, which "
            f"`gpupool plan` reads{also}. If it has jobs or demand, name that column with --map gpus=COLUMN",
        )

    def fault_layout(self, table: Table) -> Layout:
        self._seen += table.names
        layout = self._other_layout(table)
        if layout is None or layout.kind != "faults":
            raise table.origin.refusal(
                table.header_line,
                "it is no table of faults, which has node, start and end or duration, or else node, time and "
                f"event. Name an unusual column as in --map node=COLUMN. The columns are {_listed(table)}",
            )
        return layout

    def _other_layout(self, table: Table) -> Layout | None:
        names = [plain_name(name) for name in table.names]
        if not {*SACCT_NAMES["tres"]}.isdisjoint(names):
            return None
        as_jobs = self._positions(names, TABLE_NAMES)
        counts_gpus = _counts_gpus(as_jobs)
        faults, requests = self._positions(names, FAULT_NAMES), self._positions(names, REQUEST_NAMES)
        may_be_faults = not (counts_gpus and "gpus" in self._mapped) and not is_request_log(requests, faults)
        if may_be_faults and holds_faults(names, faults, as_jobs, counts_gpus):
            layout = Layout("faults", chosen(Layout("jobs", as_jobs), ["gpus"]) | faults)
        elif holds_requests(names, requests, counts_gpus):
            labels = chosen(Layout("jobs", as_jobs), ["team", "project", "gpu_type"])
            layout = Layout("requests", labels | requests)
        else:
            return None
        self._refuse_twins(table, names, layout.positions)
        return layout

    def _layout_of_use(self, table: Table) -> Layout:
        names = [plain_name(name) for name in table.names]
        found = self._positions(names, TABLE_NAMES)
        counts_gpus = _counts_gpus(found)
        if not ("gpus" in self._mapped and counts_gpus):
            sacct = self._positions(names, SACCT_NAMES)
            looks_like_sacct = "JobID" in table.names and _ONLY_IN_SACCT & set(names)
            if "tres" in sacct or (not counts_gpus and looks_like_sacct):
                return _sacct_layout(table, sacct)
        self._refuse_twins(table, names, found)
        if {"costcenter", "costcentre"} & (set(names) - self._mapped_names):
            table.origin.note("its cost centers are not read. Give them to the teams of -f pool.yaml")
        if not counts_gpus:
            raise self._lacking(table, "the number of GPUs", "gpus")
        if not found.keys() & {"start", "submit", "time"} and not {"end", "duration"} <= found.keys():
            raise self._lacking(table, "the start or the submission", "start")
        if found.keys() & {"end", "duration"}:
            return Layout("jobs", found)
        if "time" not in found or "id" in found:
            raise self._lacking(table, "the end or the duration", "end")
        if "gpus" not in self._mapped and _SUMS & set(names):
            raise table.origin.refusal(
                table.header_line,
                "it has GPU-hours, and no end or duration, so it looks like a summary. Give the jobs "
                "themselves. If each row is the GPUs in use until the next, say so with --map gpus=COLUMN",
            )
        if "user" in found:
            table.origin.note(
                "it has no end or duration, so it was read as demand: each row's GPUs count until that "
                "user's next row"
            )
        return Layout("demand", found)

    def plan_layout(self, table: Table) -> Layout:
        """Of any kind, and with the columns that only a plan reads."""
        self._seen += table.names
        if other := self._other_layout(table):
            return other
        layout = self._layout_of_use(table)
        if layout.kind == "sacct":
            return layout
        taken = {layout.positions[key] for key in ("gpus", "time") if key in layout.positions}
        names = ["" if at in taken else plain_name(name) for at, name in enumerate(table.names)]
        found = self._positions(names, PLAN_NAMES)
        found = {key: position for key, position in found.items() if key in PLAN_NAMES}
        self._refuse_twins(table, names, found)
        return Layout(layout.kind, {**layout.positions, **found})

    def check_map_was_used(self) -> None:
        """Files may differ, so one that has the column is enough."""
        for key, column in self._mapped.items():
            if plain_name(column) not in map(plain_name, self._seen):
                hint = did_you_mean(column, filter(None, self._seen))
                raise InvalidInput(f"--map {key}={column}: no file has that column.{hint}")

    def _positions(self, names: list[str], usual: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
        mapped = {key: plain_name(column) for key, column in self._mapped.items()}
        # A table's column has one meaning. sacct's Account may well be both project and team.
        free = set(names) - (self._mapped_names if usual is not SACCT_NAMES else set())
        chosen = {
            key: next((name for name in choices if name in free), None) for key, choices in usual.items()
        }
        chosen |= {key: name for key, name in mapped.items() if name in names}
        if usual is TABLE_NAMES:
            labels = ("pool", "project", "team", "user", "workload")
            shared = {name for key, name in mapped.items() if key in labels} & set(names)
            for key in labels:
                chosen[key] = chosen[key] or next((name for name in usual[key] if name in shared), None)
        return {key: names.index(name) for key, name in chosen.items() if name is not None}

    def _refuse_twins(self, table: Table, names: list[str], found: Mapping[str, int]) -> None:
        for position in found.values():
            if names.count(names[position]) > 1:
                cause = f"two columns are named {shown(table.names[position])}. Rename or delete one"
                raise table.origin.refusal(table.header_line, cause)

    def _lacking(self, table: Table, what: str, key: str) -> InvalidInput:
        fix = f"Name it with --map {key}=COLUMN"
        if key in self._mapped:
            fix = f"--map names {shown(self._mapped[key])}, which is not there"
        return table.origin.refusal(
            table.header_line, f"no column holds {what}. {fix}. The columns are {_listed(table)}"
        )


def _counts_gpus(found: Mapping[str, int]) -> bool:
    return "gpus" in found or {"gpus_per_node", "nodes"} <= found.keys()


def _listed(table: Table) -> str:
    return ", ".join(shown(name) for name in table.names[:30] if name) or "none"


def unit_ms(title: str) -> int:
    """Of the bare numbers in a column of lengths of time."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", title)]
    # A single letter is a unit only at the end of a name.
    units = [
        UNITS_MS[word] for word in reversed(words) if word in UNITS_MS and (word[1:] or word == words[-1])
    ]
    return _LENGTH_UNITS_MS.get(plain_name(title)) or next(iter(units), SECOND_MS)


def chosen(layout: Layout, keys: Collection[str]) -> dict[str, int]:
    return {key: position for key, position in layout.positions.items() if key in keys}


def _sacct_layout(table: Table, found: Mapping[str, int]) -> Layout:
    if found.get("gres") == found.get("tres"):
        found = {key: position for key, position in found.items() if key != "gres"}
    lacking = [] if "tres" in found else ["AllocTRES"]
    if len(found.keys() & {"start", "end", "duration"}) < 2:
        lacking += [name for name in ("Start", "End") if name.lower() not in found]
    if lacking:
        raise table.origin.refusal(
            table.header_line,
            f"this sacct output has no column {' and no '.join(lacking)}, so it does not show GPU time. "
            f"Export it again:\n  {SACCT_COMMAND}",
        )
    return Layout("sacct", found)
