"""Sheets of finished days and hours, kept so that a report need not read every run. Any can be made anew."""

from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from gpupool.domain.errors import Unavailable
from gpupool.ledger.hours.lines import Line
from gpupool.ledger.hours.sheet import Amounts, Sheet
from gpupool.ledger.periods import Period
from gpupool.store.schema import pages
from gpupool.store.transactions import Transaction

_DECODER = msgspec.msgpack.Decoder(list[tuple[Line, Amounts]])
_DISCARD = delete(pages).where(
    pages.c.end_ms > bindparam("first_ms"), pages.c.start_ms < bindparam("last_ms")
)


def discard(connection: Connection, start_ms: int, end_ms: int) -> None:
    """For whoever changes what is on record of that time, in the same transaction."""
    connection.execute(_DISCARD, {"first_ms": start_ms, "last_ms": end_ms})


class PageStore:
    """A page's `basis` stands for all else that its sheet depends on."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def bases(self) -> dict[Period, str]:
        with self._transaction() as connection:
            rows = connection.execute(select(pages.c.start_ms, pages.c.end_ms, pages.c.basis))
            return {Period(start_ms, end_ms): basis for start_ms, end_ms, basis in rows}

    def read(self, period: Period, basis: str) -> Sheet | None:
        query = select(pages.c.sheet).filter_by(**period._asdict(), basis=basis)
        with self._transaction() as connection:
            encoded = connection.scalar(query)
        return None if encoded is None else dict(_DECODER.decode(encoded))

    def write(self, period: Period, basis: str, work_out: Callable[[], Sheet]) -> Sheet:
        """Its place is taken first: a fact that arrives meanwhile discards that, and nothing is kept."""
        claim = token_hex(8)
        # A full disk must not keep anyone from a report.
        with suppress(Unavailable), self._transaction(writes=True) as connection:
            discard(connection, *period)
            connection.execute(insert(pages), {**period._asdict(), "basis": claim})
        sheet = work_out()
        filled = {"basis": basis, "sheet": msgspec.msgpack.encode(list(sheet.items()))}
        with suppress(Unavailable), self._transaction(writes=True) as connection:
            connection.execute(update(pages).filter_by(start_ms=period.start_ms, basis=claim).values(filled))
        return sheet
