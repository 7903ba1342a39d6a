"""Pairs the events that begin faults with those that end them, by node and cause."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import polars as pl

from gpupool.readers.cells.column import Column
from gpupool.readers.jobs.records import note_by_file
from gpupool.readers.origin import Origin
from gpupool.readers.tables.spellings import names_in
from gpupool.readers.tables.table import LINE

_ENDS = names_in(
    "end ended up recover recovered recovery repaired resolved restored resume resumed clear cleared close "
    "closed fixed ok online healthy"
)
_BEGINS = names_in(
    "start started begin began down fail failed failure fault open opened raised firing offline unhealthy "
    "drain drained"
)


class _Event(NamedTuple):
    at_ms: int
    begins: bool
    node: str
    cause: str
    row: int


def read_begins(column: Column) -> pl.Series:
    text = column.values.cast(pl.String)
    meanings = {one: _begins(one) for one in text.unique().drop_nulls()}
    begins = text.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
    column.refuse(
        begins.is_null(),
        "which neither starts a fault nor ends one. Write start or end, or name another column with "
        "--map event=COLUMN",
    )
    return begins


def paired(events: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """The rows that begin a fault, with `start_ms` and `end_ms`. A fault may end in a later file."""
    is_first = pl.struct("at_ms", "begins", "node", "cause").is_first_distinct()
    note_by_file("skipped {rows} with the same event as an earlier one", events.filter(~is_first), origins)
    events = events.filter(is_first).sort("at_ms", "file", LINE).with_row_index("row")
    gists = pl.Series(map(cache(_gist), events["cause"]), dtype=pl.String)
    ordered = [_Event(*row) for row in events.with_columns(cause=gists).select(_Event._fields).iter_rows()]
    pairing = _Pairing(ordered)
    for _, at_once in groupby(ordered, attrgetter("at_ms")):
        pairing.take(list(at_once))
    note_by_file("skipped {rows} ending a fault whose start is not there", events[pairing.strays], origins)
    note_by_file("skipped {rows} starting a fault that was going on", events[pairing.repeats], origins)
    ends_ms = pl.Series(list(pairing.ends_ms.values()), dtype=pl.Int64)
    faults = events[list(pairing.ends_ms)].with_columns(start_ms="at_ms", end_ms=ends_ms)
    unended = faults.filter(pl.col("end_ms").is_null())
    note_by_file(
        "found no end for the start in {rows}, so such a node is taken to be still down", unended, origins
    )
    return faults.drop("row", "at_ms", "begins")


def _begins(text: str) -> bool | None:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)}
    if "not" in words:
        return None
    return False if words.intersection(_ENDS) else True if words.intersection(_BEGINS) else None


def _gist(cause: str | None) -> str:
    """A start and its end may spell their cause differently."""
    return " ".join(sorted(re.findall(r"\w+", unicodedata.normalize("NFKC", cause or "").casefold())))


class _Pairing:
    def __init__(self, events: Sequence[_Event]) -> None:
        self.ends_ms: dict[int, int | None] = {}
        """By the row that begins each fault."""
        self.strays: list[int] = []
        self.repeats: list[int] = []
        self._open: defaultdict[str, list[_Event]] = defaultdict(list)
        self._spare_ends: Counter[tuple[str, str]] = Counter()
        """By node and cause: the ends to come, less the starts to come."""
        for event in events:
            self._spare_ends[event.node, event.cause] += -1 if event.begins else 1
        self._uneven = {key for key, spare in self._spare_ends.items() if spare}

    def take(self, at_once: Sequence[_Event]) -> None:
        """An end goes with an earlier start if there is one, and else with a start of its own instant."""
        for event in at_once:
            self._spare_ends[event.node, event.cause] += 1 if event.begins else -1
        unmatched = [one for one in at_once if not one.begins and not self._end_its_own(one)]
        for event in at_once:
            if event.begins:
                self._begin(event)
        unmatched = [one for one in unmatched if not self._end_its_own(one)]
        self.strays += [one.row for one in unmatched if not self._end_others(one)]

    def _begin(self, event: _Event) -> None:
        # Where each start has an end, two at once are two faults. Otherwise an alert was sent again.
        is_going_on = any(one.cause == event.cause for one in self._open[event.node])
        if is_going_on and (event.node, event.cause) in self._uneven:
            self.repeats.append(event.row)
        else:
            self._open[event.node].append(event)
            self.ends_ms[event.row] = None

    def _end_its_own(self, end: _Event) -> bool:
        return self._close([one for one in self._open[end.node] if one.cause == end.cause][:1], end)

    def _end_others(self, end: _Event) -> bool:
        """An end may name the repair, or nothing. It closes the faults that no later end will."""
        going_on = self._open[end.node]
        return self._close([one for one in going_on if self._spare_ends[one.node, one.cause] <= 0], end)

    def _close(self, faults: Sequence[_Event], end: _Event) -> bool:
        for fault in faults:
            self._open[end.node].remove(fault)
            self.ends_ms[fault.row] = end.at_ms
        return bool(faults)
