"""Where a pool's record can be: in an SQLite file, or on a PostgreSQL server."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from sqlalchemy import Engine

from gpupool.domain.errors import InvalidInput, Unavailable

if TYPE_CHECKING:
    from gpupool.store.postgresql.server import Server


@runtime_checkable
class Remote(Protocol):
    """As text it gives its name, without any password."""

    def engine(self) -> Engine: ...


Place = Path | Remote | None
"""None is in memory, for one thread."""


def server_at(url: str) -> "Server":
    if not url.startswith(("postgresql://", "postgres://")):
        raise InvalidInput("a database is `sqlite`, or a URL like postgresql://USER:PASSWORD@HOST:5432/NAME")
    try:
        from gpupool.store.postgresql.server import Server
    except ImportError as error:
        raise Unavailable(
            f"PostgreSQL needs the library psycopg ({str(error).splitlines()[0]}). "
            "Install it with `pip install 'gpupool[postgresql]'`"
        ) from None
    return Server(url)
