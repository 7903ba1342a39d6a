"""One database of a PostgreSQL server. Its URL stays in here, since it may hold a password."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, event

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.store.postgresql import dialect
from gpupool.store.transactions import WRITES, cause_of

Session = psycopg.Connection[tuple[object, ...]]

LOCKS = int.from_bytes(b"gpup")
"""The first half of the key of each advisory lock."""
WRITER_LOCK = 1

_OLDEST_VERSION = 14
# With these, each end notices within about 10 s that the other's machine is gone.
_DEFAULTS = {
    "application_name": "gpupool",
    "connect_timeout": "5",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_SETTINGS = """
SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
SET tcp_user_timeout = 10000; SET lock_timeout = '30s'; SET jit = off;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Server:
    def __init__(self, url: str) -> None:
        self._options = _DEFAULTS | _parsed(url) | {"client_encoding": "UTF8"}
        user, host, port, name = (self._options.get(key, "") for key in ("user", "host", "port", "dbname"))
        self.name = f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{name}"
        self.as_its_user: Callable[[], AbstractContextManager[None]] = nullcontext
        """Around each new connection, since the server may go by the Unix user."""

    def __str__(self) -> str:
        return self.name

    def connect(self) -> Session:
        """Transactions are opened by hand."""
        with self.as_its_user():
            session = psycopg.connect(autocommit=True, context=dialect.ADAPTERS, **self._options)  # type: ignore[arg-type]
        try:
            self._check(session)
            session.execute(_SETTINGS)
        except BaseException:
            session.close()
            raise
        return session

    @contextmanager
    def explained(self) -> Iterator[None]:
        """For work on a `Session`."""
        try:
            yield
        except psycopg.Error as error:
            raise Unavailable(f"cannot use the database {self}: {cause_of(error)}") from None

    def engine(self, check_writer: Callable[[Connection], None] = lambda _: None) -> Engine:
        def begin(connection: Connection) -> None:
            if connection.get_execution_options().get(WRITES):
                # One writer at a time, as on SQLite: events' ids and the discarding of pages rely on it.
                connection.exec_driver_sql(f"BEGIN; SELECT pg_advisory_xact_lock({LOCKS}, {WRITER_LOCK})")
                check_writer(connection)
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

        database = create_engine(
            dialect.URL,
            creator=self.connect,
            pool_pre_ping=True,
            max_overflow=15,
            use_native_hstore=False,
            hide_parameters=True,
        )
        event.listen(database, "begin", begin)
        return database

    def _check(self, session: Session) -> None:
        if (version := session.info.server_version // 10_000) < _OLDEST_VERSION:
            raise Unavailable(f"{self} is PostgreSQL {version}. gpupool needs {_OLDEST_VERSION} or later")
        if (encoding := session.info.parameter_status("server_encoding")) != "UTF8":
            raise Unavailable(
                f"the database {self} has the encoding {encoding}. Make one with `createdb --encoding UTF8`"
            )


def _parsed(url: str) -> dict[str, str]:
    """libpq's own complaints would quote the password."""
    try:
        options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        options = None
    # Then part of the password has been taken for something else.
    if options is None or any("@" in options.get(key, "") for key in ("host", "port", "dbname")):
        raise InvalidInput(
            "the database's URL cannot be read. Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, "
            "with any @, /, % or space in the password percent-encoded, and only libpq's options after a ?"
        )
    return options
