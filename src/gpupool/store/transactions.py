"""Transactions that behave alike on both databases: each reads one moment, and one writes at a time."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Protocol

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError, IntegrityError, TimeoutError

from gpupool.domain.errors import Unavailable

WRITES = "gpupool_writes"
"""The execution option of a transaction that writes."""

_FULL = re.compile("disk is full|no space left|quota exceeded", re.IGNORECASE)


class Transaction(Protocol):
    def __call__(self, writes: bool = False) -> AbstractContextManager[Connection]: ...


class Transactions:
    def __init__(self, database: Engine, name: str) -> None:
        self._name = name
        self._databases = {False: database, True: database.execution_options(**{WRITES: True})}

    @contextmanager
    def __call__(self, writes: bool = False) -> Iterator[Connection]:
        is_committing = False
        try:
            with self._databases[writes].begin() as connection:
                yield connection
                is_committing = writes
        except IntegrityError:
            raise
        except DBAPIError as error:
            is_in_doubt = is_committing and error.connection_invalidated
            outcome = "the change may or may not be saved" if is_in_doubt else "nothing was changed"
            cause = cause_of(error.orig)
            cure = ". Make room on its disk" if _FULL.search(cause) else ""
            raise Unavailable(f"the database {self._name} failed, and {outcome}: {cause}{cure}") from error
        except TimeoutError as error:
            raise Unavailable(f"the database {self._name} is too busy, and nothing was changed") from error


def cause_of(error: BaseException | None) -> str:
    """The lines that follow hold guesses, or the statement."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


@cache
def upsert_into(table: Table, dialect: str) -> sqlite.Insert:
    """An insert with `excluded` and `on_conflict_do_update`, which the two dialects have alike."""
    if dialect == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]
