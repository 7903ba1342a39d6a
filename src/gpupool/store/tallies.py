"""The tables of requests and tokens.

Recent counts have a row a minute. Older ones have a row for each day of UTC, with the day's sums and its
quarter hours packed beside them, so that a report unpacks only the days at its two ends.
"""

import threading
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Executable, Table, case, delete, func, select, true, tuple_

from gpupool.domain.units import DAY_MS, MINUTE_MS
from gpupool.ledger.measures.tallies import (
    Channel,
    Counts,
    Mark,
    Marks,
    by_channel,
    counted_in,
    in_quarters,
    sum_of,
)
from gpupool.ledger.periods import Period
from gpupool.store.schema import key_totals, tally_days, tally_minutes, tally_spools
from gpupool.store.transactions import Transaction, upsert_into

_MARKS = msgspec.msgpack.Decoder(list[Mark])
_KEY = ("start_ms", *Channel._fields)


class Counted(NamedTuple):
    channel: Channel
    first_ms: int
    last_ms: int
    counts: Counts


class TallyStore:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        # A fold reads before it takes the database's one writer, and nothing may be added in between.
        self._writing = threading.Lock()

    def add(self, spool: str, serial: int, counted: Sequence[Counted]) -> bool:
        """False, with nothing added, if the spool has come this far already."""
        minutes = [
            {"start_ms": at_ms - at_ms % MINUTE_MS, "at_ms": at_ms, **channel._asdict(), **counts._asdict()}
            for channel, at_ms, _, counts in counted
        ]
        by_key: dict[str, list[Counted]] = {}
        for one in counted:
            by_key.setdefault(one.channel.key_id, []).append(one)
        totals = [
            {"key_id": key_id, "last_ms": max(one.last_ms for one in some)}
            | sum_of(one.counts for one in some)._asdict()
            for key_id, some in by_key.items()
        ]
        with self._writing, self._transaction(writes=True) as connection:
            dialect = connection.dialect.name
            is_new = bool(
                connection.execute(_advance_spool(dialect), {"spool": spool, "serial": serial}).all()
            )
            if is_new and counted:
                connection.execute(_add_to(tally_minutes, dialect), minutes)
                connection.execute(_add_to(key_totals, dialect), totals)
        return is_new

    def totals_by_key(self) -> dict[str, tuple[int, Counts]]:
        """With when each was last used."""
        query = select(*key_totals.c["key_id", "last_ms", *Counts._fields])
        with self._transaction() as connection:
            return {row[0]: (row[1], Counts(*row[2:])) for row in connection.execute(query)}

    def counted_in(self, period: Period) -> dict[Channel, Counts]:
        start_ms, end_ms = period
        minutes, day_ms = tally_minutes.c, tally_days.c.start_ms
        near = minutes.start_ms.between(start_ms - MINUTE_MS, end_ms)
        recent = near & minutes.at_ms.between(start_ms, end_ms - 1)
        cut_days = {at_ms - at_ms % DAY_MS for at_ms in period if at_ms % DAY_MS}
        with self._transaction() as connection:
            sums = [
                *_sums(connection, tally_minutes, recent),
                *_sums(connection, tally_days, day_ms.between(start_ms, end_ms - DAY_MS)),
            ]
            ends = _days(connection, day_ms.in_(cut_days))
        return by_channel([*sums, *counted_in(period, map(_unpacked, ends)).items()])

    def everything(self) -> tuple[int, Iterator[Marks]]:
        """A record for each channel and day, and how many. Years of them would not fit in memory unpacked."""
        with self._transaction() as connection:
            days, minutes = _days(connection, true()), _by_day(_minutes(connection, true()))
        recent = (Marks(channel, marks) for (_, channel), marks in minutes.items())
        return len(days) + len(minutes), (one for some in (map(_unpacked, days), recent) for one in some)

    def fold(self, before_ms: int, limit: int) -> bool:
        """Moves that many of the oldest minutes into their days. False if there were none."""
        with self._writing:
            with self._transaction() as connection:
                rows = _minutes(connection, tally_minutes.c.start_ms < before_ms, limit)
                days = _by_day(rows)
                columns = tally_days.c
                near = columns.start_ms.in_({day_ms for day_ms, _ in days})
                known = _days(connection, near & columns.key_id.in_({one.key_id for _, one in days}))
            if not rows:
                return False
            for row in known:
                if (marks := days.get((row[0], Channel(*row[1:4])))) is not None:
                    marks += _unpacked(row).marks
            folded = [
                _day_row(day_ms, channel, in_quarters(marks)) for (day_ms, channel), marks in days.items()
            ]
            taken = tuple_(*tally_minutes.c[_KEY]) <= tuple_(*rows[-1][:4])
            with self._transaction(writes=True) as connection:
                connection.execute(delete(tally_minutes).where(taken))
                connection.execute(_replace_day(connection.dialect.name), folded)
        return True


def _sums(connection: Connection, table: Table, where: ColumnElement[bool]) -> list[tuple[Channel, Counts]]:
    channel = list(table.c[Channel._fields])
    query = select(*channel, *map(func.sum, table.c[Counts._fields])).where(where).group_by(*channel)
    return [(Channel(*row[:3]), Counts(*row[3:])) for row in connection.execute(query)]


def _minutes(
    connection: Connection, where: ColumnElement[bool], limit: int | None = None
) -> Sequence[Sequence[Any]]:
    query = select(*tally_minutes.c[*_KEY, "at_ms", *Counts._fields]).where(where)
    return connection.execute(query.order_by(*tally_minutes.c[_KEY]).limit(limit)).all()


def _by_day(minutes: Sequence[Sequence[Any]]) -> dict[tuple[int, Channel], list[Mark]]:
    days: dict[tuple[int, Channel], list[Mark]] = {}
    for row in minutes:
        days.setdefault((row[0] - row[0] % DAY_MS, Channel(*row[1:4])), []).append(tuple(row[4:]))
    return days


def _days(connection: Connection, where: ColumnElement[bool]) -> Sequence[Sequence[Any]]:
    return connection.execute(select(*tally_days.c[*_KEY, "quarters"]).where(where)).all()


def _unpacked(day: Sequence[Any]) -> Marks:
    return Marks(Channel(*day[1:4]), _MARKS.decode(zlib.decompress(day[4])))


def _day_row(day_ms: int, channel: Channel, quarters: list[Mark]) -> dict[str, object]:
    sums, packed = sum_of(mark[1:] for mark in quarters), zlib.compress(msgspec.msgpack.encode(quarters))
    return {"start_ms": day_ms, **channel._asdict(), **sums._asdict(), "quarters": packed}


@cache
def _advance_spool(dialect: str) -> Executable:
    statement = upsert_into(tally_spools, dialect)
    serial = statement.excluded.serial
    return statement.on_conflict_do_update(
        index_elements=[tally_spools.c.spool], set_={"serial": serial}, where=serial > tally_spools.c.serial
    ).returning(tally_spools.c.serial)


@cache
def _add_to(table: Table, dialect: str) -> Executable:
    statement = upsert_into(table, dialect)
    old, new = table.c, statement.excluded
    values: dict[str, ColumnElement[int]] = {name: old[name] + new[name] for name in Counts._fields}
    if table is key_totals:
        values["last_ms"] = case((new.last_ms > old.last_ms, new.last_ms), else_=old.last_ms)
    else:
        values["at_ms"] = case((new.at_ms < old.at_ms, new.at_ms), else_=old.at_ms)
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


@cache
def _replace_day(dialect: str) -> Executable:
    statement = upsert_into(tally_days, dialect)
    values = {name: statement.excluded[name] for name in (*Counts._fields, "quarters")}
    return statement.on_conflict_do_update(index_elements=list(tally_days.primary_key), set_=values)
