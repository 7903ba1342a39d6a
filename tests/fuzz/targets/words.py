"""Single values, as they are written in flags, specs and queries."""

from zoneinfo import ZoneInfo

from gpupool.cli import plan_values
from gpupool.control.views.logs import Cursor
from gpupool.domain import instants, names, units
from gpupool.domain.errors import PoolError
from gpupool.domain.specs.containers import parse_mount
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.domain.wire.gateway_credential import GatewayCredential
from gpupool.engines.local.inventory import virtual_nodes
from gpupool.ledger.question import Question, keys_in
from gpupool.ledger.reliability.question import job_sizes_in
from tests.fuzz.target import target, text

_ZONE = ZoneInfo("Europe/Berlin")
_OWN = (ValueError, PoolError)


def _one_of(parsers, data):
    """The input begins with the name of the parser that gets the rest."""
    name, _, written = text(data).partition(" ")
    return parsers.get(name, str)(written)


@target(["90s", "1h30m", "2 days", "1-12:00:00", "0.5"], _OWN)
def duration(data):
    duration_ms = units.parse_duration_ms(text(data))
    assert units.parse_duration_ms(units.format_duration(duration_ms)) == duration_ms


@target(["memory 1.5TiB", "memory 512M", "gpus h100:8", "tasks 1-100", "tasks 7"], _OWN)
def amount(data):
    def memory(written):
        mib = units.parse_memory_mib(written)
        assert units.parse_memory_mib(units.format_memory(mib)) == mib

    _one_of({"memory": memory, "gpus": units.parse_gpu_request, "tasks": units.parse_indices}, data)


@target(["2026-03-01", "2026-03-29T02:30:00.5", "20260301T1430+0100", "2026-W10-1", "7d"], _OWN)
def instant(data):
    instants.to_datetime(instants.parse_moment_ms(text(data), _ZONE), _ZONE).isoformat()


@target(["month 2026-03", "zone Europe/Berlin", "zone UTC"], _OWN)
def calendar(data):
    _one_of({"month": lambda month: instants.parse_month_ms(month, _ZONE), "zone": instants.parse_zone}, data)


@target(["name run-7.a", "user ada@example.com", "mount /models:/m:ro", "mount ./src:/work"], _OWN)
def name_or_mount(data):
    _one_of({"name": names.check_name, "user": names.check_user_name, "mount": parse_mount}, data)


@target(["cursor 2_2.0.512_2.1.9", "by Team, cost center", "sizes 64,1024", "layout 2x4:h100,1x8"])
def query_value(data):
    parsers = {"cursor": Cursor.parse, "sizes": job_sizes_in, "layout": virtual_nodes}
    _one_of(parsers | {"by": lambda by: Question(by=keys_in(by))}, data)


_PLAN_VALUES = {
    "growth": "+50%",
    "availability": "99.9%",
    "price": "2.10",
    "currency": "eur",
    "throughput": "5000 tokens/s",
    "guarantee": "chat=16",
    "pool_gpus": "512",
    "max_wait_ms": "today",
    "checkpoint_every_ms": "30m",
}


@target([f"{name} {value}" for name, value in _PLAN_VALUES.items()], _OWN)
def plan_option(data):
    _one_of({name: getattr(plan_values, name) for name in _PLAN_VALUES}, data)


@target([f"gpupool-agent://n1:secret@[::1]:8471/{'a' * 64}", f"gpupool-gateway://g:s@head:1/{'0' * 64}\n"])
def credential(data):
    kind = GatewayCredential if b"gateway" in data else AgentCredential
    parsed = kind.parse(text(data))
    assert kind.parse(parsed.line) == parsed
