"""Makes PostgreSQL keep and give back exactly what SQLite does, so that each query exists once."""

from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap
from psycopg.types.numeric import IntLoader
from psycopg.types.string import StrDumperUnknown, TextLoader
from sqlalchemy import JSON, Column, Integer
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

URL = "postgresql+gpupool://"


class _Types(PGTypeCompiler):
    def visit_text(self, type_: object, **options: Any) -> str:
        # Ranges of ids and subjects rely on the order of bytes, whatever the server's language.
        return 'TEXT COLLATE "C"' if isinstance(options.get("type_expression"), Column) else "TEXT"

    def visit_JSON(self, type_: object, **options: Any) -> str:  # noqa: N802 - SQLAlchemy's name
        # Its own JSON types refuse NaN, and cannot look into a document that holds a NUL.
        return "TEXT"


class Dialect(PGDialect_psycopg):
    supports_statement_cache = True
    supports_native_json_serialization = supports_native_json_deserialization = False
    dialect_injects_custom_json_deserializer = False
    type_compiler_cls = _Types
    # The plain types: psycopg's own would cast limits and offsets to 32 bits.
    colspecs = {**PGDialect_psycopg.colspecs, JSON: JSON, Integer: Integer}  # noqa: RUF012 - SQLAlchemy's


class _TextDumper(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        # Text cannot hold a NUL, and one in a line of a log must not fail the transaction that quotes it.
        return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))


ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_dumper(str, _TextDumper)
ADAPTERS.register_loader("json", TextLoader)
# No column is numeric, but every sum of integers is.
ADAPTERS.register_loader("numeric", IntLoader)
registry.register("postgresql.gpupool", __name__, Dialect.__name__)
