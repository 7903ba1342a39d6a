"""The usual names of columns, and which of three kinds of table they make."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.readers.cells.durations import MINUTE_MS, SECOND_MS, UNITS_MS
from gpupool.readers.origin import shown
from gpupool.readers.sacct_command import SACCT_COMMAND
from gpupool.readers.tables.table import Table, plain_name

_TIME_ENDINGS = tuple(
    noun + mark
    for mark in ("", "utc", "ms", "s")
    for noun in ("", "time", "timestamp", "ts", "at", "date", "datetime")
    if noun or mark != "s"
)


def _times(stems: str) -> tuple[str, ...]:
    return tuple(stem + ending for stem in stems.split() for ending in _TIME_ENDINGS)


def _names(names: str) -> tuple[str, ...]:
    return tuple(names.split())


_LENGTHS = _names(
    "duration elapsedraw elapsed elapsedtime runtime walltime wallclock runduration jobduration"
)
_LENGTH_UNITS_MS = {
    **{stem + unit: ms for stem in _LENGTHS for unit, ms in {"": SECOND_MS, **UNITS_MS}.items()},
    **{unit: UNITS_MS[unit] for unit in ("seconds", "minutes", "hours")},
    "timelimitraw": MINUTE_MS,
    "timelimit": MINUTE_MS,
}
_GPUS = _names(
    "gpus numgpus numgpu ngpus ngpu gpunum gpucount gpuscount numberofgpus nrgpus allocgpus allocatedgpus "
    "gpusallocated runninggpunum runninggpus usedgpus gpusused gpusinuse gpu totalgpus requestedgpus "
    "gpusrequested reqgpus gpudemand demand"
)

TABLE_NAMES: Mapping[str, tuple[str, ...]] = {
    "gpus": _GPUS,
    "gpus_per_node": _names("gpuspernode"),
    "nodes": _names("nodes numnodes nnodes nodecount nodenum"),
    "submit": _times("submit submitted submission arrival created creation queued"),
    "start": _times("start started begin jobstart"),
    "end": _times("end ended finish finished completed completion stop stopped jobend"),
    "duration": tuple(name for name in _LENGTH_UNITS_MS if not name.startswith("timelimit")),
    "time": _names("time timestamp datetime ts date timeutc day"),
    "node": _names("node nodename host hostname"),
    "id": _names("jobid id runid job jobnumber uuid"),
    "pool": _names("pool cluster clustername poolname vc virtualcluster"),
    "project": _names("project projectname projectid account namespace"),
    "team": _names("team teamname group department"),
    "user": _names("user username userid owner submitter login"),
    "workload": _names("workload jobname name"),
    "gpu_type": _names("gputype gpumodel gpuname accelerator acceleratortype"),
    "state": _names("state status jobstate"),
}
"""Keys of --map, each with its usual names, best first."""

PLAN_NAMES: Mapping[str, tuple[str, ...]] = {
    "priority": _names("priority qos priorityclass priorityclassname"),
    "time_limit": tuple(
        stem + unit
        for stem in ("timelimit", "maxruntime", "requestedtime")
        for unit in ("", "raw", *UNITS_MS)
    ),
    "waiting_gpus": _names(
        "waitinggpus pendinggpunum pendinggpus queuedgpus gpuswaiting gpuspending gpusqueued pending queued "
        "waiting"
    ),
    "capacity_gpus": _names(
        "capacitygpus totalgpunum gpucapacity capacity gpuquota quotagpus quota totalgpus gpustotal "
        "installedgpus"
    ),
}
"""What tables of jobs and of demand may also have. Only a plan reads them."""

SACCT_NAMES: Mapping[str, tuple[str, ...]] = {
    "tres": _names("alloctres allocgres reqtres"),
    "gres": _names("allocgres"),
    "id": _names("jobid"),
    "raw_id": _names("jobidraw"),
    "submit": _names("submit"),
    "start": _names("start"),
    "end": _names("end"),
    "duration": _names("elapsedraw elapsed"),
    "suspended": _names("suspended"),
    "limit": _names("timelimitraw timelimit"),
    "state": _names("state"),
    "pool": _names("cluster"),
    "project": _names("account"),
    "user": _names("user"),
    "workload": _names("jobname"),
    "eligible": _names("eligible"),
    "nodes": _names("nnodes allocnodes"),
    "priority": _names("qos"),
    "asked": _names("reqtres"),
}
_ONLY_IN_SACCT = {"jobidraw", "alloccpus", "exitcode", "ncpus", "reqgres", "partition", "elapsedraw"}
_SUMS = {"gpuhours", "gpuhrs", "gpuh", "gpuseconds", "gpuminutes", "totalgpuhours"}
_KNOWN = {name for names in (*TABLE_NAMES.values(), *SACCT_NAMES.values()) for name in names}
_KNOWN |= {*_ONLY_IN_SACCT, "priority"}
_KEYS = (*TABLE_NAMES, *PLAN_NAMES)


@dataclass(frozen=True)
class Layout:
    kind: Literal["sacct", "jobs", "demand"]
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
        self._seen += table.names
        names = [plain_name(name) for name in table.names]
        found = self._positions(names, TABLE_NAMES)
        counts_gpus = "gpus" in found or {"gpus_per_node", "nodes"} <= found.keys()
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
        """With the columns that only a plan reads."""
        layout = self.layout(table)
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
        columns = ", ".join(shown(name) for name in table.names[:30] if name) or "none"
        fix = f"Name it with --map {key}=COLUMN"
        if key in self._mapped:
            fix = f"--map names {shown(self._mapped[key])}, which is not there"
        return table.origin.refusal(
            table.header_line, f"no column holds {what}. {fix}. The columns are {columns}"
        )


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
