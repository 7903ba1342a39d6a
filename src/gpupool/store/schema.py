"""The tables as they are today. A change here needs a migration, and a test holds the two together."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

# SQLite numbers rows by itself only in a column of exactly this type.
_SERIAL = BigInteger().with_variant(Integer(), "sqlite")


def _required(kind: type[Text | BigInteger | JSON | Boolean], *names: str) -> list[Column[object]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: type[Text | BigInteger], *names: str) -> list[Column[object]]:
    return [Column(name, kind) for name in names]


def _zero_at_first(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False, server_default="0") for name in names]


policies = Table(
    "policies",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *_required(BigInteger, "applied_ms"),
    *_required(JSON, "spec"),
)

stewardships = Table(
    "stewardships",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *_required(Text, "mode"),
    *_required(JSON, "partitions"),
    *_required(BigInteger, "since_ms"),
)

marks = Table("marks", metadata, Column("name", Text, primary_key=True), *_required(BigInteger, "at_ms"))

nodes = Table(
    "nodes",
    metadata,
    Column("name", Text, primary_key=True),
    *_required(Text, "gpu_type", "state", "reason", "switch"),
    *_required(JSON, "gpu_ids"),
    *_required(BigInteger, "millicpus", "memory_mib"),
    *_required(Boolean, "virtual", "is_managed", "is_spare"),
    *_optional(Text, "stage", "cause"),
)

node_records = Table(
    "node_records", metadata, Column("name", Text, primary_key=True), *_required(JSON, "record")
)

treatments = Table(
    "treatments",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "repair_id", "node", "rule", "remedy"),
    *_required(JSON, "hardware"),
    *_required(BigInteger, "at_ms"),
)

workloads = Table(
    "workloads",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "name", "project", "team", "user", "unix_user", "priority", "last_problem"),
    *_required(JSON, "spec", "inherited_env", "slots", "serving_slots"),
    Column("rollout", JSON),
    *(
        Column(name, JSON, nullable=False, server_default="[]")
        for name in ("awaited", "awaited_ends", "spare_slots", "prerequisites")
    ),
    *_zero_at_first("tasks_made"),
    *_optional(Text, "array_id", "shares_files_of"),
    *_required(BigInteger, "submitted_ms", "attempts", "failures", "evictions", "setbacks"),
    *_required(BigInteger, "not_before_ms", "revision", "next_slot"),
    *_required(Boolean, "has_given_way", "could_not_start"),
    *_optional(Text, "gpu_type", "stopped_by", "final_state", "reason_code", "reason"),
    *_optional(BigInteger, "moving_slot", "wanted_replicas", "ended_ms", "exit_code"),
    Index("workloads_by_name", "name", "submitted_ms"),
    # With all that a listing filters by, so that a search never reads the wide rows.
    Index("workloads_by_end", "ended_ms", "id", "project", "user", "final_state", "name"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "workload_id", "demand_id", "team", "priority", "gpu_type", "secret", "detail"),
    *_required(JSON, "placements", "address"),
    *_required(BigInteger, "attempt", "revision", "decided_ms"),
    *_optional(Text, "guarantee", "holder_id", "stop_cause", "outcome"),
    *_optional(BigInteger, "started_ms", "startup_ms", "stop_ms", "deadline_ms", "ended_ms", "exit_code"),
    *_required(Boolean, "guaranteed", "is_vacated"),
    Index("runs_by_workload", "workload_id", "attempt"),
    Index("runs_by_end", "ended_ms"),
)

reservations = Table(
    "reservations",
    metadata,
    Column("demand_id", Text, primary_key=True),
    *_required(Text, "gpu_type"),
    *_required(JSON, "placements"),
    *_required(BigInteger, "since_ms"),
    *_optional(BigInteger, "expires_ms"),
    *_optional(Text, "holder_id"),
)

tickets = Table(
    "tickets",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "demand_id", "secret", "name", "project", "team", "user", "unix_user", "priority"),
    *_required(BigInteger, "revision", "created_ms"),
    *_required(Boolean, "is_block"),
    *_optional(Text, "guarantee", "engine_id"),
    *_optional(BigInteger, "closed_ms"),
    Index("tickets_by_engine_id", "engine_id"),
    Index("tickets_by_close", "closed_ms"),
)

observations = Table(
    "observations",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *_required(BigInteger, "at_ms"),
    *_required(Text, "subject"),
    *_optional(Text, "fact"),
    Index("observations_by_subject", "subject"),
)

spans = Table(
    "spans",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *_optional(BigInteger, "end_ms"),
    *_required(Text, "fact"),
    Index("spans_by_start", "start_ms"),
    Index("spans_by_end", "end_ms", "start_ms"),
)

pages = Table(
    "pages",
    metadata,
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *_required(BigInteger, "end_ms"),
    *_required(Text, "basis"),
    Column("sheet", LargeBinary),
    Index("pages_by_end", "end_ms"),
)

closed_months = Table(
    "closed_months",
    metadata,
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *_required(BigInteger, "end_ms"),
    *_required(Text, "month"),
    *_required(JSON, "terms"),
)

activity = Table(
    "activity",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *_required(BigInteger, "end_ms", "measured_ms", "busy_ms", "metered_ms", "energy_mj"),
    *_zero_at_first("span_ms", "utilization_known_ms", "utilized_ms", "sm_known_ms", "sm_active_ms"),
    *_optional(BigInteger, "peak_memory_bytes"),
    Column("is_daily", Boolean, nullable=False, server_default=false()),
    Index("activity_by_end", "end_ms", "start_ms"),
    Index("activity_by_grain", "is_daily", "start_ms"),
)

samples = Table(
    "samples",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *_required(Text, "node"),
    *_required(BigInteger, "start_ms", "end_ms"),
    Column("gpus", LargeBinary, nullable=False),
)

node_clocks = Table(
    "node_clocks",
    metadata,
    Column("node", Text, primary_key=True),
    *_required(BigInteger, "offset_ms", "until_ms"),
)

events = Table(
    "events",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *_required(BigInteger, "at_ms"),
    *_required(Text, "kind", "actor", "subject", "message"),
    *_optional(Text, "workload_id"),
    Index("events_by_workload", "workload_id"),
    Index("events_by_subject", "subject"),
    Index("events_by_kind", "kind"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "digest", "user", "role"),
    *_required(BigInteger, "created_ms"),
    *_optional(BigInteger, "expires_ms", "revoked_ms"),
    Column("kind", Text, nullable=False, server_default="token"),
    *_optional(Text, "parent_digest", "issuer"),
    Column("groups", JSON, nullable=False, server_default="[]"),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "digest", "project", "user"),
    *_required(BigInteger, "created_ms"),
    *_optional(Text, "endpoint", "name"),
    *_optional(BigInteger, "revoked_ms", "requests_per_minute", "tokens_per_minute"),
    Column("priority", Text, nullable=False, server_default="normal"),
)

secrets = Table(
    "secrets",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(Text, "project", "name", "sealed", "user"),
    *_required(BigInteger, "set_ms"),
)

_COUNTS = ("requests", "errors", "estimated", "input_tokens", "output_tokens")

tally_spools = Table(
    "tally_spools", metadata, Column("spool", Text, primary_key=True), *_required(BigInteger, "serial")
)

tally_minutes = Table(
    "tally_minutes",
    metadata,
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, primary_key=True) for name in ("key_id", "project", "endpoint")),
    *_required(BigInteger, "at_ms", *_COUNTS),
    sqlite_with_rowid=False,
)

tally_days = Table(
    "tally_days",
    metadata,
    Column("start_ms", BigInteger, primary_key=True, autoincrement=False),
    *(Column(name, Text, primary_key=True) for name in ("key_id", "project", "endpoint")),
    *_required(BigInteger, *_COUNTS),
    Column("quarters", LargeBinary, nullable=False),
)

key_totals = Table(
    "key_totals",
    metadata,
    Column("key_id", Text, primary_key=True),
    *_required(BigInteger, "last_ms", *_COUNTS),
)
